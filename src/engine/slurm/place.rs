//! Where to find a task, in the store and in the queue.

use std::path::PathBuf;

/// One task of one array of one submission.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TaskPlace {
    pub folder: PathBuf,
    pub array: String,
    pub task: usize,
}

impl TaskPlace {
    pub fn log(&self) -> PathBuf {
        self.folder.join(format!("{}_{}.log", self.array, self.task))
    }
}
