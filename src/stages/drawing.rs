//! Writes a built-in model's samples as configurations.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;

use super::counter::Counter;
use crate::formats::{ConfigurationsWriter, LOG_DENSITY, npy};
use crate::models::{Family, Request, Samples, Trained};
use crate::stage::Job;

/// Samples that are wanted of a model.
pub struct Drawing<'a> {
    pub job: &'a Job<'a>,
    pub request: Request<'a>,
    pub counter: &'a Counter<'a>,
}

impl Drawing<'_> {
    pub fn write<F: Family>(&self, model: &Trained<F>, folder: &Path) -> Result<()> {
        let Request { size, temperatures, samples, .. } = self.request;
        let writer = ConfigurationsWriter::create(folder, temperatures, samples, size)?;
        let densities = Mutex::new(vec![0.0; if F::DENSITY { temperatures.len() * samples } else { 0 }]);
        let store = |Samples { temperature, first, angles, log_density }| {
            writer.write(temperature, first, &angles)?;
            if F::DENSITY {
                let mut all = densities.lock().expect("no code panics while it holds the densities");
                all[temperature * samples + first..][..log_density.len()].copy_from_slice(&log_density);
            }
            self.counter.add(angles.len() / size.pow(2))
        };
        model.draw(&self.request, self.job.order.device, &store)?;
        if F::DENSITY {
            npy::write(&folder.join(LOG_DENSITY), &[temperatures.len(), samples], &densities.into_inner()?)?;
        }
        Ok(())
    }
}
