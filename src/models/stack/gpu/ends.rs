//! What happens to a stack's input before its first layer, and to its lattices after the last.

use burn::cubecl::{self, prelude::*};
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;

use crate::models::gpu::card::{Accelerator, Matrix, UNITS, array, cube_of_units, cubes, cubes_for, dims, matrix};
use crate::models::stack::{Extent, TINY};

/// How a lattice is moved round the torus, and how each sample's pairs of channels are turned.
#[derive(CubeLaunch, CubeType)]
struct Motion {
    down: usize,
    right: usize,
    turns: Matrix,
    /// What the turns are multiplied by: 1, -1, or 0 if there are none.
    sense: f32,
}

#[cube(launch)]
fn move_lattice(from: &Matrix, motion: &Motion, to: &mut Array<f32>, samples: usize, size: usize, channels: usize) {
    let (site, channel) = (ABSOLUTE_POS / channels, ABSOLUTE_POS % channels);
    let sample = site / (size * size);
    if sample < samples {
        let source = ((site / size + motion.down) % size * size + (site + motion.right) % size) * channels;
        let mut value = from.at(sample, source + channel);
        if motion.sense != 0.0 {
            let angle = motion.sense * motion.turns.at(sample, 0);
            let other = from.at(sample, source + 1 - channel);
            value = value * f32::cos(angle) + select(channel == 0, -other, other) * f32::sin(angle);
        }
        to[ABSOLUTE_POS] = value;
    }
}

#[derive(Clone, Copy)]
pub enum Way {
    There,
    Back,
}

/// The lattices turned and shifted, or with that undone.
pub fn moved<R: CubeRuntime>(
    lattices: CubeTensor<R>,
    extent: Extent,
    turns: Option<&CubeTensor<R>>,
    shift: [usize; 2],
    way: Way,
) -> CubeTensor<R> {
    if turns.is_none() && shift == [0, 0] {
        return lattices;
    }
    let (card, [samples, length], Extent { size, channels }) = (Accelerator::of(&lattices), dims(&lattices), extent);
    let ([down, right], sense) = match way {
        Way::There => (shift, 1.0),
        Way::Back => (shift.map(|steps| size - steps), -1.0),
    };
    let motion = match turns {
        Some(turns) => MotionLaunch::new(down, right, matrix(turns), sense),
        None => MotionLaunch::new(down, right, matrix(&card.nothing()), 0.0),
    };
    let to = card.empty(samples, length);
    let cubes = cubes_for(samples * length);
    move_lattice::launch(
        &card.client,
        cubes,
        cube_of_units(),
        matrix(&lattices),
        motion,
        array(&to),
        samples,
        size,
        channels,
    );
    to
}

#[cube(launch)]
fn scale_to_unit_length(vectors: &Array<f32>, scaled: &mut Array<f32>, sites: usize) {
    let first = 2 * ABSOLUTE_POS;
    if ABSOLUTE_POS < sites {
        let (x, y) = (vectors[first], vectors[first + 1]);
        let length = f32::sqrt(x * x + y * y + TINY);
        scaled[first] = x / length;
        scaled[first + 1] = y / length;
    }
}

#[cube(launch)]
fn unit_length_gradient(
    vectors: &Array<f32>,
    upstream: &Matrix,
    gradient: &mut Array<f32>,
    samples: usize,
    sites: usize,
) {
    let (sample, site, first) = (ABSOLUTE_POS / sites, ABSOLUTE_POS % sites, 2 * ABSOLUTE_POS);
    if sample < samples {
        let (x, y) = (vectors[first], vectors[first + 1]);
        let (dx, dy) = (upstream.at(sample, 2 * site), upstream.at(sample, 2 * site + 1));
        let square = x * x + y * y + TINY;
        let along = (dx * x + dy * y) / square;
        gradient[first] = (dx - along * x) / f32::sqrt(square);
        gradient[first + 1] = (dy - along * y) / f32::sqrt(square);
    }
}

/// `vectors` has no padding.
pub fn of_unit_length<R: CubeRuntime>(vectors: &CubeTensor<R>) -> CubeTensor<R> {
    let (card, [samples, length]) = (Accelerator::of(vectors), dims(vectors));
    let (scaled, sites) = (card.empty(samples, length), samples * length / 2);
    scale_to_unit_length::launch(
        &card.client,
        cubes_for(sites),
        cube_of_units(),
        array(vectors),
        array(&scaled),
        sites,
    );
    scaled
}

pub fn through_unit_length<R: CubeRuntime>(vectors: &CubeTensor<R>, upstream: &CubeTensor<R>) -> CubeTensor<R> {
    let (card, [samples, length]) = (Accelerator::of(vectors), dims(vectors));
    let gradient = card.empty(samples, length);
    unit_length_gradient::launch(
        &card.client,
        cubes_for(samples * length / 2),
        cube_of_units(),
        array(vectors),
        matrix(upstream),
        array(&gradient),
        samples,
        length / 2,
    );
    gradient
}

/// The means that a cube finds. Its units share the sites of each.
const MEANS_PER_CUBE: usize = 8;
const UNITS_PER_MEAN: usize = UNITS / MEANS_PER_CUBE;

#[derive(CubeLaunch, CubeType)]
struct Averaged {
    lattice: Matrix,
    sites: usize,
    channels: usize,
    first_mean: usize,
}

#[cube(launch)]
fn lattice_means(lattices: &Sequence<Averaged>, means: &mut Array<f32>, samples: usize, count: usize) {
    let cubes_per_sample = count.div_ceil(MEANS_PER_CUBE);
    let (unit, sample) = (UNIT_POS as usize, CUBE_POS / cubes_per_sample);
    let mean = CUBE_POS % cubes_per_sample * MEANS_PER_CUBE + unit % MEANS_PER_CUBE;
    let mut part = 0.0f32;
    #[unroll]
    for index in 0..lattices.len() {
        let one = lattices.index(index);
        if sample < samples && mean >= one.first_mean && mean < one.first_mean + one.channels {
            for site in range_stepped(unit / MEANS_PER_CUBE, one.sites, UNITS_PER_MEAN) {
                part += one.lattice.at(sample, site * one.channels + mean - one.first_mean);
            }
            part /= f32::cast_from(one.sites);
        }
    }
    let mut parts = SharedMemory::<f32>::new(UNITS);
    parts[unit] = part;
    sync_cube();
    if unit < MEANS_PER_CUBE && sample < samples && mean < count {
        let mut sum = 0.0f32;
        for other in range_stepped(unit, UNITS, MEANS_PER_CUBE) {
            sum += parts[other];
        }
        means[sample * count + mean] = sum;
    }
}

/// The mean of each channel of each lattice, side by side.
pub fn means<R: CubeRuntime>(lattices: &[CubeTensor<R>], extents: impl Iterator<Item = Extent>) -> CubeTensor<R> {
    let (card, [samples, _]) = (Accelerator::of(&lattices[0]), dims(&lattices[0]));
    let (mut averaged, mut count) = (SequenceArg::new(), 0);
    for (lattice, Extent { size, channels }) in lattices.iter().zip(extents) {
        averaged.push(AveragedLaunch::new(matrix(lattice), size * size, channels, count));
        count += channels;
    }
    let (means, cubes) = (card.empty(samples, count), cubes(samples * count.div_ceil(MEANS_PER_CUBE)));
    lattice_means::launch(&card.client, cubes, cube_of_units(), averaged, array(&means), samples, count);
    means
}
