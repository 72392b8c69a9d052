//! What a system says of how it is best sampled at one size and temperature.

/// Below this T over the coupling, a cluster of planar spins fills nearly the whole lattice.
const COLD: f64 = 0.45;

/// Where chains start.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// All spins agree. For where that is known to lie in the right phase.
    Ordered,
    /// Random spins, likewise.
    Disordered,
    /// Half of the chains each way. Nothing is drawn until the halves have met.
    HotAndCold,
    /// The same, where two phases may coexist. A chain may then visit the rarer one too seldom to show in a
    /// correlation, so samples are also kept as far apart as the halves took to meet.
    BothPhases,
}

impl Start {
    pub fn is_two_sided(self) -> bool {
        matches!(self, Self::HotAndCold | Self::BothPhases)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ordered => "cold",
            Self::Disordered => "hot",
            Self::HotAndCold | Self::BothPhases => "hot and cold",
        }
    }
}

/// The start, and how many clusters `auto` adds to each local sweep.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub start: Start,
    pub clusters: usize,
}

impl Tuning {
    /// For discrete spins with a continuous transition, at this multiple of its temperature.
    ///
    /// A cluster costs as much as three local sweeps, which win wherever the correlation length is short.
    pub fn around_critical_point(reduced: f64) -> Self {
        match reduced {
            // Without clusters, a random start could freeze into stripes.
            ..0.8 => Self { start: Start::Ordered, clusters: 0 },
            ..1.25 => Self { start: Start::HotAndCold, clusters: 1 },
            _ => Self { start: Start::HotAndCold, clusters: 0 },
        }
    }

    /// For planar spins without exact over-relaxation, at this T over the coupling. Clusters do most where the
    /// system is critical. In the cold they are still needed, to undo the twists of a random start.
    pub fn with_vortices(start: Start, temperature: f64) -> Self {
        let clusters = match temperature {
            ..COLD => 1,
            ..1.0 => 3,
            ..1.5 => 1,
            _ => 0,
        };
        Self { start, clusters }
    }
}

/// The passes of over-relaxation in a sweep of planar spins, at this T over the coupling.
///
/// It moves spin waves ballistically, so it pays in proportion to the ordered length.
pub fn over_relaxations(size: usize, temperature: f64) -> usize {
    // A rough correlation length of the disordered phase; it steers speed, never the result.
    let ordered_length = (1.7 / (temperature - 0.89).max(1e-3).sqrt()).exp();
    // In L/8 passes the longest wave goes through a quarter of its period, and a random update can then renew it.
    ((size as f64).min(2.0 * ordered_length) / 8.0).max(1.0) as usize
}

/// The same, where over-relaxation is not exact and so costs as much as any other pass. It then pays only in the
/// cold, where clusters fill the lattice and cannot move its waves.
pub fn costly_over_relaxations(size: usize, temperature: f64) -> usize {
    if temperature < COLD { over_relaxations(size, temperature) } else { 0 }
}
