//! The longest time that a task may ask for. sbatch mostly accepts a longer one, and the task then waits for ever.

use std::process::Command;
use std::time::Duration;

use itertools::Itertools;

use super::cluster::{Cluster, accounting, output};
use super::options::Options;

/// The limit in the most generous partition that the options name, or else in the default one.
///
/// `name` is what the accounting database calls the cluster.
pub fn time_limit(cluster: &Cluster, name: &str, options: &Options) -> Option<Duration> {
    let listed = output(cluster.command("scontrol").args(["--all", "--oneliner", "show", "partition"])).ok()?;
    let is_chosen = |partition: &Partition| match options.value("partition") {
        Some(names) => names.split(',').contains(&partition.name()),
        None => partition.field("Default") == Some("YES"),
    };
    let associations = Association::look_up(name, options.value("account")).unwrap_or_default();
    let partitions = listed.lines().map(Partition).filter(is_chosen);
    partitions.map(|partition| partition.time_limit(&associations, options.value("qos"))).max()
}

/// A line of `scontrol show partition`.
struct Partition<'a>(&'a str);

impl Partition<'_> {
    fn field(&self, name: &str) -> Option<&str> {
        self.0.split(' ').find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    fn name(&self) -> &str {
        self.field("PartitionName").unwrap_or_default()
    }

    /// Its own MaxTime, and the first MaxWall in Slurm's order: its QOS, the job's QOS, the user's association.
    fn time_limit(&self, associations: &[Association], asked_qos: Option<&str>) -> Duration {
        let association_for = |partition: &str| associations.iter().find(|other| other.partition == partition);
        let association = association_for(self.name()).or(association_for(""));
        let job_qos = asked_qos.or(association.map(|association| association.default_qos.as_str()));
        let job = job_qos.and_then(Qos::look_up).unwrap_or_default();
        let own = self.field("QoS").filter(|name| *name != "N/A").and_then(Qos::look_up).unwrap_or_default();

        let of_qos =
            if job.beats_partition_qos { job.max_wall.or(own.max_wall) } else { own.max_wall.or(job.max_wall) };
        let max_wall = of_qos.or(association.and_then(|association| association.max_wall));
        let is_lifted = job.lifts_max_time || own.lifts_max_time;
        let max_time = self.field("MaxTime").and_then(parse_time).filter(|_| !is_lifted);
        max_wall.into_iter().chain(max_time).min().unwrap_or(Duration::MAX)
    }
}

/// What the user may do under one account.
struct Association {
    /// Empty if it holds in every partition that has none of its own.
    partition: String,
    max_wall: Option<Duration>,
    default_qos: String,
}

impl Association {
    /// The user's associations with `account`, or else with their default account.
    fn look_up(cluster: &str, account: Option<&str>) -> Option<Vec<Self>> {
        let user = output(Command::new("id").arg("-un")).ok()?;
        let rows = accounting(&[
            "associations",
            &format!("user={}", user.trim()),
            &format!("cluster={cluster}"),
            &account.map_or("onlydefaults".to_owned(), |account| format!("account={account}")),
            "format=Partition,MaxWall,DefaultQOS,QOS",
        ])?;
        Some(rows.lines().filter_map(Self::from_row).collect())
    }

    fn from_row(row: &str) -> Option<Self> {
        let [partition, max_wall, stated_default, allowed] = row.split('|').collect_array()?;
        let default_qos = match stated_default {
            "" if allowed.is_empty() || allowed.contains(',') => "normal",
            "" => allowed,
            stated => stated,
        };
        Some(Self {
            partition: partition.to_owned(),
            max_wall: parse_time(max_wall),
            default_qos: default_qos.to_owned(),
        })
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
