//! Wolff's single-cluster update, lane by lane.

use rand::RngExt;
use rand_distr::{Distribution, Exp1, UnitCircle};

use super::batch::Batch;
use super::{after, before};
use crate::random::Stream;
use crate::simd::LANES;

/// Reflects `clusters` clusters in each lane, and returns their mean size.
pub(super) fn reflect_clusters(batch: &mut Batch, temperature: f32, clusters: usize, rng: &mut Stream) -> f64 {
    let mut reflected = 0;
    let mut frontier = Vec::new();
    for lane in 0..LANES {
        let mut spins: Vec<[f32; 2]> = batch.sites.iter().map(|site| [site.x.0[lane], site.y.0[lane]]).collect();
        for _ in 0..clusters {
            reflected += reflect_cluster(&mut spins, batch.size, temperature, &mut frontier, rng);
        }
        for (site, [x, y]) in batch.sites.iter_mut().zip(spins) {
            // One Newton step toward unit length, against rounding drift.
            let scale = 1.5 - 0.5 * (x * x + y * y);
            (site.x.0[lane], site.y.0[lane]) = (x * scale, y * scale);
        }
    }
    reflected as f64 / (clusters * LANES) as f64
}

fn reflect_cluster(
    spins: &mut [[f32; 2]],
    size: usize,
    temperature: f32,
    frontier: &mut Vec<(usize, usize, f32)>,
    rng: &mut Stream,
) -> usize {
    let normal: [f32; 2] = UnitCircle.sample(rng);
    let project = |spin: [f32; 2]| spin[0] * normal[0] + spin[1] * normal[1];
    let reflect = |spin: [f32; 2], along: f32| [spin[0] - 2.0 * along * normal[0], spin[1] - 2.0 * along * normal[1]];

    let seed = rng.random_range(0..spins.len());
    let along = project(spins[seed]);
    spins[seed] = reflect(spins[seed], along);
    frontier.push((seed / size, seed % size, along));
    let mut members = 0;
    while let Some((row, column, along)) = frontier.pop() {
        members += 1;
        let pull = 2.0 * along / temperature;
        let neighbours = [
            (row, after(column, size)),
            (row, before(column, size)),
            (after(row, size), column),
            (before(row, size), column),
        ];
        for (row, column) in neighbours {
            let spin = &mut spins[row * size + column];
            let along = project(*spin);
            // A member has been reflected, so its bond is negative and it cannot join twice.
            let bond = pull * along;
            if bond > 0.0 && bond > Exp1.sample(rng) {
                *spin = reflect(*spin, along);
                frontier.push((row, column, along));
            }
        }
    }
    members
}
