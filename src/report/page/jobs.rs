//! The list of jobs at the end of the page, to which the rows of its tables lead.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use itertools::Itertools;
use serde::Serialize;

use crate::report::names::Case;
use crate::report::study::Study;
use crate::stage::{Predecessor, job_name};
use crate::text;

/// Those that the report lists come first.
const MOST_JOBS: usize = 1000;
const MOST_SOURCES: usize = 12;
/// Of the end of each log, which may be of any length.
const LOG_BYTES: u64 = 1 << 16;
const LOG_LINES: usize = 6;
const LOG_LINE_LENGTH: usize = 150;

#[derive(Serialize)]
pub struct JobList {
    stages: Vec<StageJobs>,
    left_out: usize,
    /// The number in each listed case's address on the page.
    #[serde(skip)]
    anchors: HashMap<Case, usize>,
}

impl JobList {
    pub fn anchor(&self, case: &Case) -> Option<usize> {
        self.anchors.get(case).copied()
    }
}

#[derive(Serialize)]
struct StageJobs {
    name: String,
    kind: String,
    cases: Vec<CaseJobs>,
}

#[derive(Serialize)]
struct CaseJobs {
    link: Link,
    /// The parameters of the model behind it, which are what most rows are about.
    model: Option<String>,
    sources: Vec<Link>,
    seeds: Vec<Details>,
}

#[derive(Serialize)]
struct Link {
    name: String,
    anchor: Option<usize>,
}

#[derive(Serialize)]
struct Details {
    name: String,
    params: String,
    key: String,
    timing: String,
    log: String,
}

pub fn listed(study: &Study) -> JobList {
    let (mut anchors, mut count) = (HashMap::new(), 0);
    for (case, places) in study.places.iter().sorted_by_key(|(case, _)| !study.results.contains_key(*case)) {
        if count + places.len() <= MOST_JOBS {
            count += places.len();
            anchors.insert(case.clone(), places[0]);
        }
    }
    let mut list = JobList { stages: Vec::new(), left_out: study.jobs.len() - count, anchors };
    let cases = study.places.keys().filter(|case| list.anchors.contains_key(case)).collect_vec();
    for cases in cases.chunk_by(|a, b| a.stage == b.stage) {
        let name = cases[0].stage.clone();
        let cases = cases.iter().map(|case| case_jobs(study, case, &list)).collect();
        list.stages.push(StageJobs { kind: study.overview.stages[&name].kind.clone(), name, cases });
    }
    list
}

fn case_jobs(study: &Study, case: &Case, list: &JobList) -> CaseJobs {
    let link = |case: &Case| Link { name: case.name(), anchor: list.anchor(case) };
    let sources =
        study.ancestry(case).skip(1).map(|job| Case::of_job(&job.stage, &job.axes)).unique().take(MOST_SOURCES);
    let model = study.model_of(case).filter(|model| model != case);
    CaseJobs {
        link: link(case),
        model: model.map(|model| params(&study.jobs[study.places[&model][0]])),
        sources: sources.map(|source| link(&source)).collect(),
        seeds: study.places[case].iter().map(|&place| details(&study.jobs[place])).collect(),
    }
}

fn params(job: &Predecessor) -> String {
    job.params.iter().map(|(name, value)| format!("{name}: {}", text::shortened(value.clone()))).join(", ")
}

fn details(job: &Predecessor) -> Details {
    let [time, core_time] = [job.seconds, job.core_seconds].map(text::duration);
    Details {
        name: job_name(&job.stage, &job.axes),
        params: params(job),
        key: job.key.clone(),
        timing: format!("{time} on the {}, {core_time} of core time", job.device),
        log: end_of_log(job).unwrap_or_else(|_| "The cache no longer has its log.".to_owned()),
    }
}

fn end_of_log(job: &Predecessor) -> std::io::Result<String> {
    let (mut file, mut bytes) = (File::open(&job.log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_BYTES)))?;
    file.take(LOG_BYTES).read_to_end(&mut bytes)?;
    let cut = |line: &str| match line.char_indices().nth(LOG_LINE_LENGTH) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    };
    Ok(String::from_utf8_lossy(&bytes).lines().tail(LOG_LINES).map(|line| text::printable(&cut(line))).join("\n"))
}
