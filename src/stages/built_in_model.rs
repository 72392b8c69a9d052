//! A model on Burn, as `train` and `sample` see it.

use std::path::Path;
use std::sync::{Mutex, OnceLock};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::counter::Counter;
use super::metrics::Yardstick;
use super::model::{Design, Lesson, Model};
use super::train::{LOSSES, validation};
use crate::formats::files::files_under;
use crate::formats::{ConfigurationsWriter, LOG_DENSITY, Manifest, npy};
use crate::models::{
    self, Card, Checkpoint, Course, Dataset, Family, Preset, Reading, Samples, Schedule, Supervisor, Trained,
};
use crate::stage::{Artifact, Job, Outlook, Params, Problem, parameters};
use crate::text;

/// The size whose defaults are shown in the help, and taken to estimate work before the size is known.
const USUAL_SIZE: usize = 16;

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

    fn defaults(&self, size: usize) -> Params {
        let (family, schedule) = (self.preset.defaults)(size);
        parameters::canonical(&Settings { schedule, family })
    }

    fn settings(&self, given: &Params, size: usize) -> Result<Settings<F>, Problem> {
        let mut params = self.defaults(size);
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
            for (name, default) in self.defaults(USUAL_SIZE) {
                schema["properties"][name]["default"] = default;
            }
            schema
        })
    }

    fn design(&self, given: Params, data: Option<&Manifest>) -> Result<Design, Problem> {
        if let Some(Manifest { system, .. }) = data.filter(|data| !data.system.is_plain_xy()) {
            let cause = format!("`{}` learns only the plain XY model, but the data are of {system}", self.name());
            return Err(Problem::new("inputs.data", cause, "use a model plugin for this system"));
        }
        let size = data.map_or(USUAL_SIZE, |data| data.size);
        let settings = self.settings(&given, size)?;
        let mut params = parameters::canonical(&settings);
        if data.is_none() && !given.contains_key("steps") {
            // The default may depend on the size, so it is filled in when the job runs.
            params.shift_remove("steps");
        }
        let work = 1e-6 * (settings.schedule.steps * settings.schedule.batch) as f64 * F::effort(size);
        let outlook = Outlook { work, ..Outlook::default() };
        Ok(Design { params, architecture: settings.family.described(), density: F::DENSITY, outlook })
    }

    fn conflict(&self, own: &Value, parent: &Value) -> Option<String> {
        let mut shaping = own.as_object()?.iter().filter(|(name, _)| !F::LOSS_ONLY.contains(&name.as_str()));
        let (name, value) = shaping.find(|&(name, value)| parent[name] != *value)?;
        Some(format!("its `{name}` is {}, not {}", text::label(&parent[name]), text::label(value)))
    }

    fn train(&self, job: &Job, lesson: &Lesson) -> Result<()> {
        let manifest = job.manifest()?;
        let Settings { schedule, family } = self.settings(lesson.params, manifest.size)?;
        let start = job.inputs("start").first().map(|start| Trained::<F>::read(&start.files)).transpose()?;
        let steps = schedule.steps + start.as_ref().map_or(0, |(_, card)| card.steps);

        let first = || Checkpoint::first(&family, manifest.size, lesson.seed, start.map(|(model, _)| model.weights));
        let from = job.load_checkpoint().unwrap_or_else(first);
        let dataset = Dataset::read(&lesson.data.data, lesson.allowed)?;
        let supervisor = Watch { job, steps: schedule.steps, validation: lesson.validation };
        let (model, course) = models::train(&family, dataset, schedule, from, job.order.device, &supervisor)?;

        let card = Card {
            model: self.name().to_owned(),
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
        let Manifest { temperatures, samples, .. } = job.manifest()?;
        let counter = Counter::new(job, temperatures.len() * samples);
        Drawing { job, temperatures, samples: *samples, seed, counter: &counter }.write(&model, job.folder())
    }
}

/// Samples that are wanted of a model.
struct Drawing<'a> {
    job: &'a Job<'a>,
    temperatures: &'a [f64],
    samples: usize,
    seed: u64,
    counter: &'a Counter<'a>,
}

impl Drawing<'_> {
    fn write<F: Family>(&self, model: &Trained<F>, folder: &Path) -> Result<()> {
        let Self { temperatures, samples, .. } = *self;
        let writer = ConfigurationsWriter::create(folder, temperatures, samples, model.size)?;
        let densities = Mutex::new(vec![0.0; if F::DENSITY { temperatures.len() * samples } else { 0 }]);
        let store = |Samples { temperature, first, angles, log_density }| {
            writer.write(temperature, first, &angles)?;
            if F::DENSITY {
                let mut all = densities.lock().expect("no code panics while it holds the densities");
                all[temperature * samples + first..][..log_density.len()].copy_from_slice(&log_density);
            }
            self.counter.add(angles.len() / model.size.pow(2))
        };
        model.draw(temperatures, samples, self.seed, self.job.order.device, &store)?;
        if F::DENSITY {
            npy::write(&folder.join(LOG_DENSITY), &[temperatures.len(), samples], &densities.into_inner()?)?;
        }
        Ok(())
    }
}

struct Watch<'a> {
    job: &'a Job<'a>,
    steps: usize,
    validation: Option<&'a Yardstick>,
}

impl<F: Family> Supervisor<F> for Watch<'_> {
    fn stepped(&self, step: usize, course: &Course) -> bool {
        let remark = course.scores.last().map(validation::remark).unwrap_or_default();
        self.job.progress_with(step, self.steps, &remark);
        self.job.checkpoint_due()
    }

    fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.job.save_checkpoint(checkpoint)
    }

    fn wants_to_score(&self, step: usize) -> bool {
        self.validation.is_some() && validation::is_due(step, self.steps)
    }

    fn score(&self, model: &Trained<F>) -> Result<Vec<(String, f64)>> {
        let (Some(yardstick), job) = (self.validation, self.job) else { return Ok(Vec::new()) };
        let (reference, counter) = (job.input("validation")?.manifest()?.unwrap_or_default(), &Counter::unseen(job));
        let (folder, samples) =
            (tempfile::tempdir_in(&job.order.scratch)?, reference.samples.min(validation::MOST_SAMPLES));
        // Always the same noise, so that the scores move with the weights alone.
        Drawing { job, temperatures: &reference.temperatures, samples, seed: 0, counter }
            .write(model, folder.path())?;
        let scores =
            yardstick.score(&Artifact { files: files_under(folder.path())?, ..Artifact::default() }, counter)?;
        tracing::info!("validation: {scores:.3?}");
        Ok(scores.into_iter().collect())
    }
}
