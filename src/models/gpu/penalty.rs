//! What [`crate::models::penalty`] defines, with its gradients, in a launch or two each.

use std::f32::consts::TAU;

use burn::cubecl::{self, prelude::*};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeRuntime};

use super::card::{Accelerator, Matrix, UNITS, array, cube_of_units, cubes, cubes_for, dims, matrix, sum_over_cube};
use super::functions::sigmoid;
use super::{GpuBackend, on_card};
use crate::models::penalty::{LEAST_SQUARE, LOGIT_MARGIN, Penalty, USUAL_TEMPERATURE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Formula {
    Verdict,
    Guess,
    MagnetizationOfVectors,
    MagnetizationOfTurns,
}

#[derive(CubeLaunch, CubeType)]
struct Batch {
    given: Matrix,
    /// For each row, its temperature or its magnetisation.
    beside: Matrix,
    rows: usize,
    columns: usize,
    real: usize,
    /// The weight over the number of rows.
    share: f32,
    #[cube(comptime)]
    formula: Formula,
}

#[cube]
impl Batch {
    fn truth(&self, row: usize) -> f32 {
        select(row < self.real, 1.0f32, -1.0f32)
    }

    fn precision(&self, row: usize) -> f32 {
        f32::exp(-self.given.at(row, 1))
    }

    /// How many widths the temperature lies above the guess.
    fn miss(&self, row: usize) -> f32 {
        (self.beside.at(row, 0) - (self.given.at(row, 0) + USUAL_TEMPERATURE)) * self.precision(row)
    }

    fn charge(&self, row: usize) -> f32 {
        match comptime![self.formula] {
            Formula::Verdict => {
                let logit = self.truth(row) * self.given.at(row, 0);
                f32::max(-logit, 0.0) + f32::ln(1.0 + f32::exp(-f32::abs(logit)))
            }
            Formula::Guess => 0.5 * self.miss(row) * self.miss(row) + self.given.at(row, 1),
            _ => self.beside.at(row, 0) * self.beside.at(row, 0),
        }
    }

    fn derivative(&self, row: usize, column: usize) -> f32 {
        let (given, columns) = (self.given.at(row, column), f32::cast_from(self.columns));
        match comptime![self.formula] {
            Formula::Verdict => -self.truth(row) * sigmoid(-self.truth(row) * given),
            Formula::Guess => {
                let miss = self.miss(row);
                select(column == 0, -miss * self.precision(row), 1.0 - miss * miss)
            }
            Formula::MagnetizationOfVectors => {
                2.0 * self.beside.at(row, 0) * f32::cast_from(2 * (column % 2)) / columns
            }
            Formula::MagnetizationOfTurns => 2.0 * self.beside.at(row, 0) * TAU * f32::cos(TAU * given) / columns,
        }
    }
}

/// A cube for each row.
#[cube(launch)]
fn mean_sines(spins: &Matrix, means: &mut Array<f32>, rows: usize, sites: usize, #[comptime] vectors: bool) {
    let row = CUBE_POS;
    if row < rows {
        let mut sum = 0.0f32;
        for site in range_stepped(UNIT_POS as usize, sites, UNITS) {
            if vectors {
                sum += spins.at(row, 2 * site + 1);
            } else {
                sum += f32::sin(TAU * spins.at(row, site));
            }
        }
        let total = sum_over_cube(sum);
        if UNIT_POS == 0 {
            means[row] = total / f32::cast_from(sites);
        }
    }
}

/// One cube.
#[cube(launch)]
fn mean_charge(batch: &Batch, mean: &mut Array<f32>) {
    let mut sum = 0.0f32;
    for row in range_stepped(UNIT_POS as usize, batch.rows, UNITS) {
        sum += batch.charge(row);
    }
    let total = sum_over_cube(sum);
    if UNIT_POS == 0 {
        mean[0] = total * batch.share;
    }
}

#[cube(launch)]
fn charge_gradient(batch: &Batch, upstream: &Array<f32>, gradient: &mut Array<f32>) {
    let (row, column) = (ABSOLUTE_POS / batch.columns, ABSOLUTE_POS % batch.columns);
    if row < batch.rows {
        gradient[ABSOLUTE_POS] = upstream[0] * batch.share * batch.derivative(row, column);
    }
}

/// A matrix under a penalty.
pub struct Charged<R: CubeRuntime> {
    given: CubeTensor<R>,
    beside: CubeTensor<R>,
    real: usize,
    weight: f32,
    formula: Formula,
}

fn magnetizations<R: CubeRuntime>(spins: &CubeTensor<R>, vectors: bool) -> CubeTensor<R> {
    let (card, [rows, columns]) = (Accelerator::of(spins), dims(spins));
    let (means, sites) = (card.empty(rows, 1), if vectors { columns / 2 } else { columns });
    mean_sines::launch(&card.client, cubes(rows), cube_of_units(), matrix(spins), array(&means), rows, sites, vectors);
    means
}

impl<R: CubeRuntime> Charged<R> {
    pub fn new<Bool: BoolElement>(penalty: Penalty<GpuBackend<R, Bool>>, weight: f32, given: CubeTensor<R>) -> Self {
        let verdict =
            Self { beside: Accelerator::of(&given).nothing(), given, real: 0, weight, formula: Formula::Verdict };
        match penalty {
            Penalty::Verdict { real } => Self { real, ..verdict },
            Penalty::Guess { temperatures } => {
                Self { beside: on_card(temperatures), formula: Formula::Guess, ..verdict }
            }
            Penalty::Magnetization { vectors } => Self {
                beside: magnetizations(&verdict.given, vectors),
                formula: if vectors { Formula::MagnetizationOfVectors } else { Formula::MagnetizationOfTurns },
                ..verdict
            },
        }
    }

    fn batch(&self) -> BatchLaunch<R> {
        let [rows, columns] = dims(&self.given);
        let share = self.weight / rows as f32;
        BatchLaunch::new(matrix(&self.given), matrix(&self.beside), rows, columns, self.real, share, self.formula)
    }

    pub fn mean(&self) -> CubeTensor<R> {
        let card = Accelerator::of(&self.given);
        let mean = card.empty(1, 1);
        mean_charge::launch(&card.client, cubes(1), cube_of_units(), self.batch(), array(&mean));
        mean
    }

    pub fn gradient(&self, upstream: &CubeTensor<R>) -> CubeTensor<R> {
        let (card, [rows, columns]) = (Accelerator::of(&self.given), dims(&self.given));
        let (gradient, cubes) = (card.empty(rows, columns), cubes_for(rows * columns));
        charge_gradient::launch(&card.client, cubes, cube_of_units(), self.batch(), array(upstream), array(&gradient));
        gradient
    }
}

#[cube]
fn length_of_mean_spin(means: &Matrix, row: usize) -> f32 {
    let (x, y) = (means.at(row, 0), means.at(row, 1));
    f32::sqrt(x * x + y * y + LEAST_SQUARE)
}

#[cube(launch)]
fn append_order_logit(means: &Matrix, output: &mut Array<f32>, rows: usize, columns: usize) {
    let (row, column) = (ABSOLUTE_POS / (columns + 1), ABSOLUTE_POS % (columns + 1));
    if row < rows {
        if column < columns {
            output[ABSOLUTE_POS] = means.at(row, column);
        } else {
            let length = length_of_mean_spin(means, row);
            output[ABSOLUTE_POS] = f32::ln((length + LOGIT_MARGIN) / (1.0 + LOGIT_MARGIN - length));
        }
    }
}

#[cube(launch)]
fn order_logit_gradient(means: &Matrix, upstream: &Matrix, gradient: &mut Array<f32>, rows: usize, columns: usize) {
    let (row, column) = (ABSOLUTE_POS / columns, ABSOLUTE_POS % columns);
    if row < rows {
        let mut slope = upstream.at(row, column);
        if column < 2 {
            let length = length_of_mean_spin(means, row);
            let by_length = 1.0 / (length + LOGIT_MARGIN) + 1.0 / (1.0 + LOGIT_MARGIN - length);
            slope += upstream.at(row, columns) * by_length * means.at(row, column) / length;
        }
        gradient[ABSOLUTE_POS] = slope;
    }
}

pub fn with_order_logit<R: CubeRuntime>(means: &CubeTensor<R>) -> CubeTensor<R> {
    let (card, [rows, columns]) = (Accelerator::of(means), dims(means));
    let (output, cubes) = (card.empty(rows, columns + 1), cubes_for(rows * (columns + 1)));
    append_order_logit::launch(&card.client, cubes, cube_of_units(), matrix(means), array(&output), rows, columns);
    output
}

pub fn through_order_logit<R: CubeRuntime>(means: &CubeTensor<R>, upstream: &CubeTensor<R>) -> CubeTensor<R> {
    let (card, [rows, columns]) = (Accelerator::of(means), dims(means));
    let gradient = card.empty(rows, columns);
    order_logit_gradient::launch(
        &card.client,
        cubes_for(rows * columns),
        cube_of_units(),
        matrix(means),
        matrix(upstream),
        array(&gradient),
        rows,
        columns,
    );
    gradient
}
