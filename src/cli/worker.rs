//! The hidden command in which one job runs as a process of its own.

use std::path::PathBuf;

use anyhow::Result;

use super::signals::plain_stop_flag;
use crate::engine::worker;
use crate::stage::Registry;
use crate::{models, stages};

#[derive(clap::Args)]
pub struct Worker {
    order: PathBuf,
}

impl Worker {
    pub fn run(self, mut kinds: Registry) -> Result<()> {
        let (stop, order) = (plain_stop_flag()?, worker::read_order(&self.order)?);
        stages::add_plugins(&mut kinds, &order.project);
        models::keep_kernels_in(&order.kernels);
        worker::serve(&order, kinds.get(&order.kind).map(|kind| &**kind).map_err(Into::into), &stop);
        Ok(())
    }
}
