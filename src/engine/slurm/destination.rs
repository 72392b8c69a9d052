//! Where a task is sent, and what is allowed there.
//!
//! A limit that cannot be read counts as none: sbatch has the last word, and `--dry-run` works without Slurm.

use std::cell::OnceCell;
use std::time::Duration;

use super::cluster::{Cluster, output};
use super::options::Options;
use super::site::Site;
use super::time_limit::time_limit;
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
            let Some(config) = Config::of(cluster) else { continue };
            most_tasks = most_tasks.min(config.array_limit().unwrap_or(usize::MAX)).max(1);
            let name = config.setting("ClusterName").unwrap_or_default();
            longest = longest.min(time_limit(cluster, name, &options).unwrap_or(Duration::MAX));
        }
        Self { options, clusters, most_tasks, longest }
    }
}

/// The output of `scontrol show config`.
struct Config(String);

impl Config {
    fn of(cluster: &Cluster) -> Option<Self> {
        output(cluster.command("scontrol").args(["show", "config"])).ok().map(Self)
    }

    /// The value of a setting, or of a parameter within one.
    fn setting(&self, name: &str) -> Option<&str> {
        let mut settings = self.0.split(['\n', ',']).filter_map(|setting| setting.rsplit_once('='));
        settings.find(|(left, _)| left.trim().ends_with(name)).map(|(_, value)| value.trim())
    }

    fn array_limit(&self) -> Option<usize> {
        ["MaxArraySize", "max_array_tasks"].iter().filter_map(|name| self.setting(name)?.parse().ok()).min()
    }
}
