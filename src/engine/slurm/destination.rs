//! Where a task is sent, and what is allowed there.
//!
//! A limit that cannot be read counts as none: sbatch has the last word, and `--dry-run` works without Slurm.

use std::cell::OnceCell;
use std::time::Duration;

use super::cluster::{Cluster, accounting, output};
use super::options::Options;
use super::site::Site;
use crate::experiment::Resources;
use crate::stage::DeviceChoice;

/// The most tasks in an array, unless the site says otherwise.
const MOST_TASKS: usize = 200;

pub struct Destination {
    /// The user's options, before a stage's resources are added.
    pub options: Options,
    /// The clusters among which sbatch may choose.
    pub clusters: Vec<Cluster>,
    /// In one array; at least 1.
    pub most_tasks: usize,
    /// The longest time that a task may ask for; [`Duration::MAX`] if there is no limit.
    pub longest: Duration,
}

/// A site's two destinations. Slurm is asked about each only once, and only if a job goes there.
pub struct Destinations<'a> {
    site: &'a Site,
    cpu: OnceCell<Destination>,
    gpu: OnceCell<Destination>,
}

impl<'a> Destinations<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self { site, cpu: OnceCell::new(), gpu: OnceCell::new() }
    }

    pub fn of(&self, resources: Resources) -> &Destination {
        let with_gpu = resources.device != DeviceChoice::Cpu;
        let known = if with_gpu { &self.gpu } else { &self.cpu };
        known.get_or_init(|| Destination::look_up(self.site, with_gpu))
    }
}

impl Destination {
    fn look_up(site: &Site, with_gpu: bool) -> Self {
        let options = site.options(with_gpu);
        let clusters = Cluster::choices(options.value("clusters"));
        let mut most_tasks = site.max_tasks.map_or(MOST_TASKS, usize::from);
        let mut longest = Duration::MAX;
        for cluster in &clusters {
            most_tasks = most_tasks.min(array_limit(cluster).unwrap_or(usize::MAX)).max(1);
            longest = longest.min(time_limit(cluster, &options).unwrap_or(Duration::MAX));
        }
        Self { options, clusters, most_tasks, longest }
    }
}

fn array_limit(cluster: &Cluster) -> Option<usize> {
    let config = output(cluster.command("scontrol").args(["show", "config"])).ok()?;
    let settings = config.split(['\n', ',']).filter_map(|setting| setting.rsplit_once('='));
    let is_limit = |name: &str| ["MaxArraySize", "max_array_tasks"].iter().any(|limit| name.trim().ends_with(limit));
    settings.filter(|(name, _)| is_limit(name)).filter_map(|(_, value)| value.trim().parse().ok()).min()
}

/// The limit of the most generous partition that the options name, or else of the default one.
fn time_limit(cluster: &Cluster, options: &Options) -> Option<Duration> {
    let listed = output(cluster.command("scontrol").args(["--all", "--oneliner", "show", "partition"])).ok()?;
    let is_chosen = |partition: &Partition| match options.value("partition") {
        Some(names) => names.split(',').any(|name| partition.field("PartitionName") == Some(name)),
        None => partition.field("Default") == Some("YES"),
    };
    let qos = options.value("qos").and_then(Qos::look_up).unwrap_or_default();
    listed.lines().map(Partition).filter(is_chosen).map(|partition| partition.time_limit(&qos)).max()
}

/// A line of `scontrol show partition`.
struct Partition<'a>(&'a str);

impl Partition<'_> {
    fn field(&self, name: &str) -> Option<&str> {
        self.0.split(' ').find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    /// Its own MaxTime, and the MaxWall of whichever QOS has the say, for a job with the QOS `job`.
    fn time_limit(&self, job: &Qos) -> Duration {
        let own = self.field("QoS").filter(|name| *name != "N/A").and_then(Qos::look_up).unwrap_or_default();
        let max_wall =
            if job.beats_partition_qos { job.max_wall.or(own.max_wall) } else { own.max_wall.or(job.max_wall) };
        let is_lifted = job.lifts_max_time || own.lifts_max_time;
        let max_time = self.field("MaxTime").and_then(parse_time).filter(|_| !is_lifted);
        max_wall.into_iter().chain(max_time).min().unwrap_or(Duration::MAX)
    }
}

/// What a quality of service says about time.
#[derive(Default)]
struct Qos {
    max_wall: Option<Duration>,
    lifts_max_time: bool,
    beats_partition_qos: bool,
}

impl Qos {
    fn look_up(name: &str) -> Option<Self> {
        let row = accounting(&["qos", &format!("name={name}"), "format=MaxWall,Flags"])?;
        let (max_wall, flags) = row.trim().split_once('|')?;
        Some(Self {
            max_wall: parse_time(max_wall),
            lifts_max_time: flags.contains("PartitionTimeLimit"),
            beats_partition_qos: flags.contains("OverPartQOS"),
        })
    }
}

/// A time in any of Slurm's spellings. No limit is [`Duration::MAX`].
pub fn parse_time(written: &str) -> Option<Duration> {
    if ["0", "-1", "unlimited", "infinite"].contains(&written.to_lowercase().as_str()) {
        return Some(Duration::MAX);
    }
    let numbers = written.split(['-', ':']).map(|part| part.parse::<u32>().ok()).collect::<Option<Vec<_>>>()?;
    let seconds_in_each: &[u64] = match (written.contains('-'), numbers.len()) {
        (true, 2..=4) => &[86_400, 3600, 60, 1],
        (false, 3) => &[3600, 60, 1],
        (false, 1 | 2) => &[60, 1],
        _ => return None,
    };
    Some(Duration::from_secs(numbers.iter().zip(seconds_in_each).map(|(&count, unit)| u64::from(count) * unit).sum()))
}
