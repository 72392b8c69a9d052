//! Imported data are held to the temperatures that they claim, before anything learns from them or is scored by them.

use anyhow::{Result, ensure};

use super::survey::Survey;
use crate::formats::{Manifest, Source};

/// The measured temperature must be off by both of these: a share of the stated one, and a number of errors.
const MOST_RELATIVE: f64 = 0.25;
const MOST_SIGMAS: f64 = 5.0;

/// Whether these configurations, or those that they were made from, claim an equilibrium that nothing has checked yet.
pub fn is_claimed(manifest: Option<&Manifest>) -> bool {
    manifest.into_iter().flat_map(Manifest::origins).any(|data| data.source == Source::Import { equilibrium: true })
}

/// Whether 1/T is lost in the noise, although at the stated temperature it would stand far out of it.
fn looks_like_noise(survey: &Survey) -> bool {
    let observables = &survey.observables;
    // To first order in 1/T, the energy lies below that of unrelated spins by T times the specific heat.
    let expected_gain = survey.temperature * observables.get("specific_heat").value;
    observables.measured_temperature.value.is_nan()
        && expected_gain > 3.0 * MOST_SIGMAS * observables.get("energy").error
}

/// Refuses samples that are clearly not at their temperature. Where that cannot be measured, they pass.
pub fn verify(survey: &Survey, role: &str) -> Result<()> {
    let (stated, measured) = (survey.temperature, survey.observables.measured_temperature);
    ensure!(
        !looks_like_noise(survey),
        "the imported {role} are not in equilibrium at T = {stated}: their neighbours are as unrelated as at an \
         infinite temperature; check the order of the file's axes, and the import's `size` and `unit`. To use them \
         all the same, give the import `equilibrium: false`"
    );
    let offset = (measured.value - stated).abs();
    let is_off = offset > MOST_RELATIVE * stated && offset > MOST_SIGMAS * measured.error;
    let likely = match measured.value < 0.0 {
        true => "their spins avoid one another, so their generator probably has the sign of the coupling wrong",
        false => "check the import's `temperatures`, their order, its `unit` and its `system`",
    };
    ensure!(
        !is_off,
        "the imported {role} are not in equilibrium at T = {stated}: their measured temperature is {:.4} ± {:.4}; \
         {likely}. To use them all the same, give the import `equilibrium: false`",
        measured.value,
        measured.error
    );
    Ok(())
}
