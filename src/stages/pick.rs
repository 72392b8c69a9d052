//! `pick`: passes on the files of the best job of a sweep, so that only it goes downstream.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::figures::Better;
use crate::formats::files::copy_out;
use crate::formats::{Lineage, Manifest, Source};
use crate::stage::{
    About, Artifact, Job, Outlook, Port, Problem, Registry, SUMMARY, Sort, Stage, Surroundings, job_name,
};
use crate::stats::Estimate;
use crate::text;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Pick {
    /// The number of the scores' summary that decides. A built-in score wins the way that is better, any other by being highest. A leading `-` asks for the lowest and `+` for the highest, and a name such as `loss` needs one.
    best: String,
}

/// Refuses candidates of different systems or sizes.
fn check_alike<'a>(manifests: impl IntoIterator<Item = &'a Manifest>) -> Result<(), Problem> {
    let settings = manifests.into_iter().map(|manifest| format!("{} at L = {}", manifest.system, manifest.size));
    let Some((first, second)) = settings.unique().next_tuple() else { return Ok(()) };
    let cause = format!("the candidates must share their system and size, but there are {first} and {second}");
    Err(Problem::new("gather", cause, "do not gather the axis that changes them"))
}

/// What holds for the winner, whichever it is. Later stages learn the rest when it is known.
fn common_manifest(manifests: &[&Manifest]) -> Option<Manifest> {
    let first = *manifests.first()?;
    let is_like_first = |other: &&Manifest| other.temperatures == first.temperatures && other.weights == first.weights;
    if first.model.is_none() && !manifests.iter().all(is_like_first) {
        return None;
    }
    let seen_by_all = |data: &&_| manifests.iter().all(|other| other.lineage.trained_on.contains(data));
    let trained_on = first.lineage.trained_on.iter().filter(seen_by_all).cloned().collect();
    let is_shared = |temperature: &f64| manifests.iter().all(|other| other.temperatures.contains(temperature));
    let mut architectures = manifests.iter().map(|other| other.model.as_ref().map(|model| &model.architecture));
    Some(Manifest {
        temperatures: first.temperatures.iter().copied().filter(is_shared).collect(),
        density: manifests.iter().any(|other| other.density),
        source: manifests.iter().map(|other| other.source.clone()).all_equal_value().unwrap_or(Source::Derived),
        lineage: Lineage { trained_on, ..first.lineage.clone() },
        model: first.model.clone().filter(|_| architectures.all_equal()),
        ..first.clone()
    })
}

impl Pick {
    /// The summary's number, and which way it is better.
    fn criterion(&self) -> Result<(&str, Better), Problem> {
        /// Words of which less is usually better.
        const COSTS: [&str; 10] = ["loss", "error", "nll", "kl", "mse", "rmse", "distance", "cost", "time", "seconds"];
        for (sign, better) in [('-', Better::Lower), ('+', Better::Higher)] {
            if let Some(name) = self.best.strip_prefix(sign) {
                return Ok((name, better));
            }
        }
        static BUILT_IN: LazyLock<Registry> = LazyLock::new(super::registry);
        let described = BUILT_IN.kinds().find_map(|kind| kind.about().results.summary_column(&self.best)?.1.better);
        let Self { best } = self;
        if described.is_none() && best.to_lowercase().split(['_', ' ', '-']).any(|word| COSTS.contains(&word)) {
            let advice = format!("write `-{best}` for the lowest, or `+{best}` for the highest");
            return Err(Problem::new("best", format!("it is not known which way `{best}` is better"), advice));
        }
        Ok((best, described.unwrap_or(Better::Higher)))
    }
}

/// The mean of the scores that share the candidate's labels; NaN if one of them could not tell the number.
fn score_of(candidate: &Artifact, scores: &[Artifact], name: &str) -> Result<f64> {
    let is_own = |score: &&Artifact| candidate.axes.iter().all(|(axis, label)| score.axes.get(axis) == Some(label));
    let (who, mut values) = (job_name("the candidate", &candidate.axes), Vec::new());
    for score in scores.iter().filter(is_own) {
        let value = score.summary.get(name).copied();
        // Without a summary it was never scored, and must not lose for that.
        ensure!(
            value.is_some() || score.files.contains_key(SUMMARY),
            "{who} has no `{name}`; only built-in models score themselves, so pick by a `metrics` stage of their samples"
        );
        values.push(value.unwrap_or(f64::NAN));
    }
    ensure!(!values.is_empty(), "no job of `scores` has the labels of {who}");
    Ok(Estimate::mean_of(&values).value)
}

impl Stage for Pick {
    fn about() -> About {
        About {
            name: "pick".into(),
            version: 1,
            description: "Passes on the files of the candidate with the best score, and names it after the run".into(),
            inputs: vec![Port::many("candidates", Sort::Any), Port::many("scores", Sort::Any)],
            files: "those of the winner".into(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        self.criterion()?;
        let candidates = surroundings.inputs.get("candidates").map_or(&[][..], Vec::as_slice);
        let mut provides = candidates.first().map(|first| first.provides.clone()).unwrap_or_default();
        provides.retain(|sort| candidates.iter().all(|candidate| candidate.provides.contains(sort)));
        let holds = |sort| candidates.iter().any(|candidate| candidate.provides.contains(&sort));
        if provides.iter().all(|&sort| sort == Sort::Table) && (holds(Sort::Model) || holds(Sort::Configurations)) {
            let cause = "the candidates are not all models, or all configurations";
            return Err(Problem::new("inputs.candidates", cause, "gather one stage over the axes to choose among"));
        }
        let manifests = candidates.iter().filter_map(|candidate| candidate.manifest.as_deref()).collect_vec();
        check_alike(manifests.iter().copied())?;
        Ok(Outlook {
            provides,
            manifest: common_manifest(&manifests).filter(|_| manifests.len() == candidates.len()).map(Arc::new),
            possible_models: candidates.iter().flat_map(|one| one.possible_models.clone()).sorted().dedup().collect(),
            ..Outlook::default()
        })
    }

    fn run(&self, job: &Job) -> Result<()> {
        let (candidates, scores) = (job.inputs("candidates"), job.inputs("scores"));
        let (name, better) = self.criterion()?;
        let manifests: Vec<Option<Manifest>> = candidates.iter().map(Artifact::manifest).try_collect()?;
        check_alike(manifests.iter().flatten())?;
        ensure!(
            candidates.iter().map(|candidate| job_name("", &candidate.axes)).all_unique(),
            "the candidates cannot be matched to their scores, since their labels do not differ; \
             sweep one stage over an axis, and `gather` that"
        );
        let names = scores.iter().flat_map(|score| score.summary.keys()).unique().collect_vec();
        ensure!(
            names.iter().any(|known| *known == name),
            "the scores have no `{name}`; {}",
            text::suggest(name, &names)
        );

        let mut ranked = Vec::new();
        for candidate in candidates {
            let score = score_of(candidate, scores, name)?;
            tracing::info!("{}: {name} = {score}", job_name("candidate", &candidate.axes));
            if !score.is_finite() {
                job.remark(&format!("{} has no `{name}`, and so cannot win", job_name("candidate", &candidate.axes)))?;
            }
            ranked.extend(
                score.is_finite().then_some((candidate, if better == Better::Higher { -score } else { score })),
            );
        }
        // Of equals, the first wins.
        let best = ranked.into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
        let (winner, _) = best.with_context(|| format!("no candidate has a value for `{name}`"))?;
        let way = if better == Better::Higher { "highest" } else { "lowest" };
        job.remark(&format!("{} wins, with the {way} {name}", job_name("candidate", &winner.axes)))?;
        // Nothing is added, so that a new candidate that loses makes nothing downstream stale.
        winner.files.iter().try_for_each(|(name, path)| copy_out(path, &job.folder().join(name)))
    }
}
