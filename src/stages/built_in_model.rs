//! A model on Burn, as `train` and `sample` see it.

use std::sync::OnceLock;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::counter::Counter;
use super::drawing::Drawing;
use super::model::{Design, Lesson, Model, OpenedInput, PlannedInput};
use super::train::watch::Watch;
use super::train::{LOSSES, validation};
use crate::formats::Manifest;
use crate::models::{
    self, Card, Checkpoint, Dataset, Domain, Family, Material, Preset, Reading, Request, Schedule, Trained,
};
use crate::stage::{Job, Outlook, Params, Problem, parameters};
use crate::system::SIZES;
use crate::text;

/// The size whose defaults are shown in the help, and taken to estimate work before the size is known.
const USUAL_SIZE: usize = 16;
/// Roughly how many core-microseconds a step from the energy takes for each site that it looks at.
const EFFORT_FROM_ENERGY: f64 = 2.15;
/// `correct` can make nothing of samples with less.
const USELESS_ESS: f64 = 0.02;

/// All of a model's own parameters.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Settings<F> {
    #[serde(flatten)]
    schedule: Schedule,
    #[serde(flatten)]
    family: F,
}

pub struct BuiltIn<F> {
    preset: Preset<F>,
    schema: OnceLock<Value>,
}

impl<F: Family> BuiltIn<F> {
    pub fn new(preset: Preset<F>) -> Self {
        Self { preset, schema: OnceLock::new() }
    }

    fn defaults(&self, given: &Params, size: usize, domain: Option<&Domain>) -> Params {
        let (family, schedule) = match domain.zip(self.preset.from_energy) {
            Some((domain, defaults)) => defaults(domain),
            None => (self.preset.defaults)(size, given),
        };
        parameters::canonical(&Settings { schedule, family })
    }

    fn settings(&self, given: &Params, size: usize, domain: Option<&Domain>) -> Result<Settings<F>, Problem> {
        let mut params = self.defaults(given, size, domain);
        params.extend(given.clone());
        parameters::parse(params, self.schema())
    }
}

impl<F: Family> Model for BuiltIn<F> {
    fn name(&self) -> &str {
        self.preset.name
    }

    fn schema(&self) -> &Value {
        self.schema.get_or_init(|| {
            let mut schema = parameters::schema_of::<Settings<F>>();
            schema["required"] = json!([]);
            for (name, default) in self.defaults(&Params::new(), USUAL_SIZE, None) {
                schema["properties"][name]["default"] = default;
            }
            schema
        })
    }

    fn learns_from_energy(&self) -> bool {
        self.preset.from_energy.is_some()
    }

    fn serves_any_size(&self) -> bool {
        F::ANY_SIZE
    }

    fn design(&self, given: Params, input: PlannedInput) -> Result<Design, Problem> {
        if let Some(Manifest { system, .. }) = input.data().filter(|data| !F::ANY_SYSTEM && !data.system.is_plain_xy())
        {
            let cause = format!("`{}` learns only the plain XY model, but the data are of {system}", self.name());
            return Err(Problem::new(
                "inputs.data",
                cause,
                "use `model: autoregressive` or a model plugin for this system",
            ));
        }
        let (size, domain) = match input {
            PlannedInput::Data(data) => (data.map_or(USUAL_SIZE, |data| data.size), None),
            PlannedInput::Energy(domain) => (domain.largest_size(), Some(domain)),
        };
        let settings = self.settings(&given, size, domain)?;
        settings.family.check(input.data().map(|data| data.size))?;
        let mut params = parameters::canonical(&settings);
        if matches!(input, PlannedInput::Data(None)) {
            // A default that depends on the size is filled in when the job runs.
            let at_another_size = self.defaults(&given, *SIZES.start(), None);
            params.retain(|name, value| given.contains_key(name) || at_another_size[name] == *value);
        }
        let Schedule { steps, batch, .. } = settings.schedule;
        let effort_of_step = match domain {
            Some(domain) => EFFORT_FROM_ENERGY * models::sites_in_step(domain, batch) as f64,
            None => settings.family.effort(size) * batch as f64,
        };
        let architecture = settings.family.described();
        let work = 1e-6 * effort_of_step * models::cost_factor(&architecture) * steps as f64;
        let outlook = Outlook { work, too_small_for_gpu: !models::gains_from_gpu(work, steps), ..Outlook::default() };
        Ok(Design { params, architecture, density: F::DENSITY, outlook })
    }

    fn conflict(&self, own: &Value, parent: &Value) -> Option<String> {
        let mut shaping = own.as_object()?.iter().filter(|(name, _)| !F::LOSS_ONLY.contains(&name.as_str()));
        let (name, value) = shaping.find(|&(name, value)| parent[name] != *value)?;
        Some(format!("its `{name}` is {}, not {}", text::label(&parent[name]), text::label(value)))
    }

    fn train(&self, job: &Job, lesson: &Lesson) -> Result<()> {
        let manifest = job.manifest()?;
        let (material, domain) = match &lesson.input {
            OpenedInput::Data { data, allowed } => (Material::Data(Dataset::read(data, allowed)?), None),
            OpenedInput::Energy(domain) => (Material::Energy(domain.clone()), Some(domain)),
        };
        let Settings { schedule, family } = self.settings(lesson.params, manifest.size, domain)?;
        let start = job.inputs("start").first().map(|start| Trained::<F>::read(&start.files)).transpose()?;
        let steps = schedule.steps + start.as_ref().map_or(0, |(_, card)| card.steps);

        let first = || Checkpoint::first(&family, &material, lesson.seed, start.map(|(model, _)| model.weights));
        let from = job.load_checkpoint().unwrap_or_else(first);
        let supervisor = Watch { job, steps: schedule.steps, validation: lesson.validation };
        let (model, course) = models::train(&family, material, schedule, from, job.order.device, &supervisor)?;

        let own_ess = course.own_ess().map(|(_, ess)| ess).reduce(f64::max);
        if own_ess.is_some_and(|best| best < USELESS_ESS) {
            job.remark("its ESS ended near zero at every size; give it more `steps`, or a lower `learning_rate`")?;
        }
        if course.losses.last().is_some_and(|losses| family.has_collapsed(losses)) {
            job.remark("its training has collapsed; try another `seed`, or a lower `discriminator_rate`")?;
        }

        let card = Card {
            model: self.name().to_owned(),
            system: manifest.system.clone(),
            size: manifest.size,
            architecture: family.described(),
            steps,
            temperatures: manifest.temperatures.to_vec(),
            exclude: manifest.lineage.exclude,
        };
        model.write(&card, job.folder())?;
        validation::write(job, &course.scores)?;
        Reading::table(&course.losses).write(&job.folder().join(LOSSES))
    }

    fn sampling_outlook(&self) -> Result<Outlook, Problem> {
        Ok(Outlook::default())
    }

    fn sample(&self, job: &Job, seed: u64) -> Result<()> {
        let (model, _) = Trained::<F>::read(&job.input("model")?.files)?;
        let Manifest { size, temperatures, samples, .. } = job.manifest()?;
        let counter = Counter::new(job, temperatures.len() * samples);
        let request = Request { size: *size, temperatures, samples: *samples, seed };
        Drawing { job, request, counter: &counter }.write(&model, job.folder())
    }
}
