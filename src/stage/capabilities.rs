//! What the jobs of a kind need and can do. The engine decides from these, and never from a kind's name.

/// When a job gets a GPU.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum GpuUse {
    /// It has no use for one.
    #[default]
    Never,
    /// Only if its stage's `resources.device` asks.
    OnRequest,
    /// Whenever `--device` allows one.
    Preferred,
}

/// The default is a computation in a thread of the running command.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Capabilities {
    /// It runs in a process of its own, because it takes a process-wide lock or may crash.
    pub isolated: bool,
    /// When it gets a GPU.
    pub gpu: GpuUse,
    /// It runs another program. That gets one core unless `resources` says more, reaches a GPU by its own means, has
    /// time to stop after Ctrl-C, and leaves its folder behind when it fails.
    pub external: bool,
    /// It must not be stopped before a time limit: it could not go on, and nothing is known of how long it takes.
    pub needs_all_its_time: bool,
    /// It gathers every axis, and is also handed the names of its inputs, its predecessors and the experiment itself.
    pub surveys_experiment: bool,
}

impl Capabilities {
    /// Those of a job that runs networks on Burn.
    pub const NETWORK: Self = Self {
        isolated: true,
        gpu: GpuUse::Preferred,
        external: false,
        needs_all_its_time: false,
        surveys_experiment: false,
    };
}
