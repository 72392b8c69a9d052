//! The random numbers of [`crate::models::noise`], made on the card.

use std::f32::consts::TAU;

use burn::cubecl::{self, prelude::*};
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;

use super::card::{Accelerator, Matrix, array, cube_of_units, cubes_for, matrix};
use crate::models::noise::{INJECTIONS, KEY_PARITY, Normals, ROTATIONS, ROUNDS_PER_INJECTION};

#[cube]
fn uniform(word: u32) -> f32 {
    f32::cast_from((word >> 8u32) | 1u32) / 16_777_216.0
}

/// The two uniform numbers of a key and a counter.
#[cube]
pub fn uniforms(first_key: u32, second_key: u32, counter: u32) -> (f32, f32) {
    let mut key = Sequence::<u32>::new();
    key.push(first_key);
    key.push(second_key);
    key.push(first_key ^ second_key ^ KEY_PARITY);
    let mut x = counter + first_key;
    let mut y = second_key;
    #[unroll]
    for injection in 1..comptime![INJECTIONS + 1] {
        #[unroll]
        for round in 0..ROUNDS_PER_INJECTION {
            let rotation = comptime![ROTATIONS[((injection - 1) * ROUNDS_PER_INJECTION + round) % ROTATIONS.len()]];
            x += y;
            y = ((y << rotation) | (y >> comptime![32 - rotation])) ^ x;
        }
        x += key[comptime![injection % 3]];
        y += key[comptime![(injection + 1) % 3]] + comptime![injection as u32];
    }
    (uniform(x), uniform(y))
}

#[derive(CubeLaunch, CubeType)]
struct Drawing {
    first_key: u32,
    second_key: u32,
    count: usize,
    columns: usize,
    width: f32,
}

#[cube(launch)]
fn draw_normals(drawing: Drawing, variances: &Matrix, normals: &mut Array<f32>, #[comptime] has_variances: bool) {
    let index = ABSOLUTE_POS;
    if index < drawing.count {
        let (first, second) = uniforms(drawing.first_key, drawing.second_key, (index / 2) as u32);
        let mut radius = f32::sqrt(f32::ln(first) * -2.0) * drawing.width;
        if has_variances {
            radius *= f32::sqrt(variances.at(index / drawing.columns, 0));
        }
        // GPUs promise their sine and cosine only from -π to π, and half a turn changes just the sign.
        let angle = (second - 0.5) * TAU;
        normals[index] = -radius * select(index.is_multiple_of(2), f32::cos(angle), f32::sin(angle));
    }
}

pub fn normals<R: CubeRuntime>(
    card: &Accelerator<R>,
    normals: Normals,
    variances: Option<CubeTensor<R>>,
) -> CubeTensor<R> {
    let Normals { key, rows, columns, width } = normals;
    let (drawn, has_variances) = (card.empty(rows, columns), variances.is_some());
    draw_normals::launch(
        &card.client,
        cubes_for(rows * columns),
        cube_of_units(),
        DrawingLaunch::new(key.0[0], key.0[1], rows * columns, columns, width),
        matrix(&variances.unwrap_or_else(|| card.nothing())),
        array(&drawn),
        has_variances,
    );
    drawn
}
