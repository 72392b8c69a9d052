//! Putting a batch together on the card.

use burn::cubecl::{self, prelude::*};
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;

use super::card::{Accelerator, Matrix, array, cube_of_units, cubes_for, dims, matrix};

#[cube(launch)]
fn choose_rows(all: &Matrix, numbers: &Array<u32>, chosen: &mut Array<f32>, rows: usize, columns: usize) {
    let (row, column) = (ABSOLUTE_POS / columns, ABSOLUTE_POS % columns);
    if row < rows {
        chosen[ABSOLUTE_POS] = all.at(numbers[row] as usize, column);
    }
}

pub fn choose<R: CubeRuntime>(all: &CubeTensor<R>, numbers: &[usize]) -> CubeTensor<R> {
    let (card, rows, [_, columns]) = (Accelerator::of(all), numbers.len(), dims(all));
    let numbers = card.upload(&numbers.iter().map(|&number| number as u32).collect::<Vec<_>>());
    let (chosen, cubes) = (card.empty(rows, columns), cubes_for(rows * columns));
    choose_rows::launch(
        &card.client,
        cubes,
        cube_of_units(),
        matrix(all),
        array(&numbers),
        array(&chosen),
        rows,
        columns,
    );
    chosen
}

#[cube(launch)]
fn join_rows(upper: &Matrix, lower: &Matrix, joined: &mut Array<f32>, upper_rows: usize, rows: usize, columns: usize) {
    let (row, column) = (ABSOLUTE_POS / columns, ABSOLUTE_POS % columns);
    if row < upper_rows {
        joined[ABSOLUTE_POS] = upper.at(row, column);
    } else if row < rows {
        joined[ABSOLUTE_POS] = lower.at(row - upper_rows, column);
    }
}

pub fn join<R: CubeRuntime>(upper: &CubeTensor<R>, lower: &CubeTensor<R>) -> CubeTensor<R> {
    let (card, [upper_rows, columns]) = (Accelerator::of(upper), dims(upper));
    let rows = upper_rows + dims(lower)[0];
    let joined = card.empty(rows, columns);
    join_rows::launch(
        &card.client,
        cubes_for(rows * columns),
        cube_of_units(),
        matrix(upper),
        matrix(lower),
        array(&joined),
        upper_rows,
        rows,
        columns,
    );
    joined
}

#[cube(launch)]
fn angles_to_vectors(angles: &Matrix, vectors: &mut Array<f32>, rows: usize, columns: usize) {
    let (row, column) = (ABSOLUTE_POS / columns, ABSOLUTE_POS % columns);
    if row < rows {
        let angle = angles.at(row, column);
        vectors[2 * ABSOLUTE_POS] = f32::cos(angle);
        vectors[2 * ABSOLUTE_POS + 1] = f32::sin(angle);
    }
}

pub fn unit_vectors<R: CubeRuntime>(angles: &CubeTensor<R>) -> CubeTensor<R> {
    let (card, [rows, columns]) = (Accelerator::of(angles), dims(angles));
    let (vectors, cubes) = (card.empty(rows, 2 * columns), cubes_for(rows * columns));
    angles_to_vectors::launch(&card.client, cubes, cube_of_units(), matrix(angles), array(&vectors), rows, columns);
    vectors
}
