//! The hidden command in which one job runs as a process of its own.

use anyhow::Result;

use super::signals::plain_stop_flag;
use crate::engine::worker;
use crate::stage::Registry;
use crate::{models, stages};

pub fn run(mut kinds: Registry) -> Result<()> {
    let (stop, order) = (plain_stop_flag()?, worker::read_order()?);
    stages::add_plugins(&mut kinds, &order.project);
    let kind = kinds.get(&order.kind).map(|kind| &**kind).map_err(anyhow::Error::from);
    let prepared = match order.runs_network_on_gpu {
        true => models::prepare_worker(order.device, &order.kernels, &worker::own_program()?),
        false => Ok(()),
    };
    worker::serve(&order, prepared.and(kind), &stop);
    Ok(())
}
