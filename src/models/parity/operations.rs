//! Each of the GPU's operations by itself, on matrices whose rows are padded as CUDA pads them.

use anyhow::Result;
use burn::backend::{Autodiff, Flex};
use burn::prelude::*;

use super::GPU;
use crate::models::adam::{AdamStep, Learned};
use crate::models::backend::on_device;
use crate::models::noise::{Normals, normals};
use crate::models::operations::{Operations, rows, values};
use crate::models::penalty::Penalty;
use crate::models::stack::tests::{Case, assert_close, random_stack};
use crate::models::{C_GAN, C_HG_VAE, Family, IMPLICIT_GAN};
use crate::random::{self, Stream};
use crate::stage::Params;

/// Sums in single precision that differ only in their order stay well below this. TF32 would give about 5e-4.
const BOUND: f64 = 2e-5;

/// A view of a wider matrix, whose other columns are NaN.
fn padded<B: Backend>(matrix: &[f32], count: usize, device: &B::Device) -> Tensor<B, 2> {
    /// Burn makes a view, and no copy, if what it cuts off is a multiple of the card's alignment.
    const PADDING: [f32; 128] = [f32::NAN; 128];
    let columns = matrix.len() / count;
    let wide = matrix.chunks(columns).flat_map(|row| row.iter().chain(&PADDING)).copied().collect();
    rows::<B>(wide, count, device).narrow(1, 0, columns)
}

/// A view of the transposed matrix.
fn transposed<B: Backend>(matrix: &[f32], count: usize, device: &B::Device) -> Tensor<B, 2> {
    let columns = matrix.len() / count;
    let flipped = itertools::iproduct!(0..columns, 0..count).map(|(column, row)| matrix[row * columns + column]);
    rows::<B>(flipped.collect(), columns, device).transpose()
}

fn check_stacks(cases: Vec<Case>) -> Result<()> {
    let Some(gpu) = *GPU else { return Ok(()) };
    on_device!(gpu, |B, device| {
        for (index, case) in cases.iter().enumerate() {
            let layout = if index % 3 == 2 { transposed::<B> } else { padded::<B> };
            case.check_on::<B>(&|matrix, count| layout(matrix, count, &device), BOUND);
        }
        Ok(())
    })
}

#[test]
fn stacks_of_random_shapes_match_burns_own_operations() -> Result<()> {
    let mut rng = random::stream("gpu stack test", &[]);
    check_stacks((0..60).map(|_| Case::at_random(random_stack(&mut rng), &mut rng)).collect())
}

#[test]
fn the_bundled_networks_match_burns_own_operations() -> Result<()> {
    let (mut rng, system) = (random::stream("gpu network test", &[]), Default::default());
    let paper: Params = [("networks".to_owned(), "paper".into())].into_iter().collect();
    let blueprints = [
        (IMPLICIT_GAN.defaults)(16, &Params::new()).0.blueprints(&system, 16),
        (IMPLICIT_GAN.defaults)(8, &paper).0.blueprints(&system, 8),
        (C_GAN.defaults)(8, &Params::new()).0.blueprints(&system, 8),
        (C_HG_VAE.defaults)(8, &Params::new()).0.blueprints(&system, 8),
    ];
    let mut cases: Vec<_> = blueprints.concat().into_iter().map(|one| Case::new(one.stack, 32, &mut rng)).collect();
    // The last has so many rows that its tiles are the tall ones.
    for (width, layers, samples) in [(1, 1, 1), (7, 2, 13), (64, 4, 601), (25, 1, 33_001)] {
        cases.push(Case::gated(width, layers, samples, &mut rng));
    }
    check_stacks(cases)
}

/// The results of all the small operations, by name. It is the same work on any device.
fn small_operations<B: Operations>(mut rng: Stream, device: &B::Device) -> Vec<(String, Vec<f32>)> {
    const SAMPLES: usize = 141;
    let (noise, mut results) = (Normals { width: 0.3, ..Normals::draw(&mut rng, SAMPLES, 7) }, Vec::new());
    let mut note = |name: &str, tensor: Tensor<B, 2>| results.push((name.to_owned(), values(tensor)));
    // More units than one side of the grid holds.
    note("many normals", B::normals(Normals::draw(&mut rng, 3, 2_900_001), None, device));
    let mut matrix = |columns: usize| padded::<B>(&normals(&mut rng, SAMPLES * columns), SAMPLES, device);
    note("thermal normals", B::normals(noise, Some(&matrix(1).abs()), device));
    note("unit vectors", B::unit_vectors(matrix(9)));
    note("chosen rows", B::choose_rows(&matrix(9), &[140, 0, 5, 5]));
    note("joined rows", B::one_above_the_other(matrix(9), matrix(9).narrow(0, 0, 3)));
    for column in B::upload_columns([&[1.0, 2.0, 3.0], &[4.0; 200], &[5.0]], device) {
        note("an uploaded column", column);
    }

    let penalties = [
        ("verdict", 1, Penalty::Verdict { real: 50 }),
        ("guess", 2, Penalty::Guess { temperatures: matrix(1) }),
        ("vectors' magnetisation", 338, Penalty::Magnetization { vectors: true }),
        ("turns' magnetisation", 169, Penalty::Magnetization { vectors: false }),
    ];
    for (name, columns, penalty) in penalties {
        let given = Tensor::<Autodiff<B>, 2>::from_inner(matrix(columns)).require_grad();
        let mean = B::mean_penalty(penalty, 2.5, given.clone());
        note(name, mean.clone().inner().unsqueeze());
        note(&format!("the gradient of the {name}"), given.grad(&(mean * 0.7).backward()).unwrap());
    }
    let means = Tensor::<Autodiff<B>, 2>::from_inner(matrix(5) * 0.2).require_grad();
    let with_logit = B::with_order_logit(means.clone());
    note("order logit", with_logit.clone().inner());
    note("its gradient", means.grad(&(with_logit * Tensor::from_inner(matrix(6))).backward()).unwrap());

    let mut vector = || Tensor::<B, 1>::from_data(values(matrix(3)).as_slice(), device);
    let mut learned = Learned { weights: vector(), average: vector(), moments: [vector(), vector().abs()], steps: 3 };
    B::adam(&mut learned, vector(), AdamStep { decay_rates: [0.5, 0.9], rate: 0.3, floor: 0.1, inertia: 0.7 });
    let Learned { weights, average, moments: [first, second], .. } = learned;
    for (name, tensor) in
        [("weights", weights), ("average", average), ("first moment", first), ("second moment", second)]
    {
        note(name, tensor.unsqueeze());
    }
    results
}

#[test]
fn noise_batches_penalties_and_adam_match_the_cpu() -> Result<()> {
    let Some(gpu) = *GPU else { return Ok(()) };
    let rng = random::stream("gpu operations test", &[]);
    let expected = small_operations::<Flex>(rng.clone(), &Default::default());
    on_device!(gpu, |B, device| {
        for ((name, found), (_, expected)) in small_operations::<B>(rng, &device).iter().zip(&expected) {
            assert_close(name, found, expected, BOUND);
        }
        Ok(())
    })
}
