//! Progress on standard error: bars on a terminal, plain lines elsewhere.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::{stage, text};

const PLAIN_INTERVAL: Duration = Duration::from_secs(15);

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ")
}

/// Writes a line to standard error. While there are bars, use [`RunProgress::say`].
pub fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// The progress of a whole run.
pub struct RunProgress {
    bars: Option<MultiProgress>,
    overall: ProgressBar,
}

impl RunProgress {
    pub fn new(jobs: usize) -> Self {
        let overall = ProgressBar::hidden().with_style(style("{pos}/{len} jobs, {elapsed} so far{msg}"));
        overall.set_length(jobs as u64);
        let bars = std::io::stderr().is_terminal().then(MultiProgress::new);
        let overall = bars.as_ref().map_or(overall.clone(), |bars| bars.add(overall));
        Self { bars, overall }
    }

    pub fn say(&self, line: &str) {
        match &self.bars {
            Some(bars) => bars.suspend(|| say(line)),
            None => say(line),
        }
    }

    /// Counts a job as over.
    pub fn count(&self) {
        self.overall.inc(1);
    }

    /// Shows the time that the whole run still needs.
    pub fn expect(&self, seconds: f64) {
        self.overall.set_message(format!(", about {} left", text::duration(seconds)));
    }

    /// Says that a job is over, after the count of those that are.
    pub fn announce(&self, line: &str) {
        self.say(&format!("[{}/{}] {line}", self.overall.position(), self.overall.length().unwrap_or(0)));
    }

    pub fn start(&self, name: String) -> JobProgress<'_> {
        let bar = ProgressBar::hidden()
            .with_style(style("[{bar:24}] {percent:>3}% {eta:>4} left  {wide_msg}"))
            .with_message(name.clone());
        bar.set_length(1);
        let bar = self.bars.as_ref().map_or(bar.clone(), |bars| bars.insert_before(&self.overall, bar));
        JobProgress { run: self, name, bar, last_line: Mutex::new(Instant::now()) }
    }
}

impl Drop for RunProgress {
    fn drop(&mut self) {
        self.overall.finish_and_clear();
    }
}

/// The progress of one job.
pub struct JobProgress<'a> {
    run: &'a RunProgress,
    name: String,
    bar: ProgressBar,
    last_line: Mutex<Instant>,
}

impl JobProgress<'_> {
    pub fn update(&self, progress: &stage::Progress) {
        let (done, total) = (progress.done.min(progress.total), progress.total);
        if !progress.remark.is_empty() {
            self.bar.set_message(format!("{} ({})", self.name, text::printable(&progress.remark)));
        }
        self.bar.set_length(total);
        self.bar.set_position(done);
        if self.run.bars.is_some() {
            self.run.overall.tick();
        } else if let Ok(mut last) = self.last_line.try_lock()
            && last.elapsed() > PLAIN_INTERVAL
            && done > 0
        {
            *last = Instant::now();
            let left = text::duration(self.bar.eta().as_secs_f64());
            self.run.say(&format!("{}: {}%, about {left} left", self.bar.message(), 100 * done / total.max(1)));
        }
    }
}

impl Drop for JobProgress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        self.run.bars.iter().for_each(|bars| bars.remove(&self.bar));
    }
}
