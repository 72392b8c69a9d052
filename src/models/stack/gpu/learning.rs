//! The gradient of a layer's weights.
//!
//! Each is a sum over all sites of all samples. Cubes take shares of these, and a last kernel adds the shares in
//! order, so that no atomic addition makes a result depend on timing.

use burn::cubecl::{self, prelude::*};

use super::forward::{Weights, Windows};
use crate::models::gpu::product::{Place, Product, ProductExpand, TILE_ROWS, Tiles, multiply};

/// A term is one output site of one sample. The rows are the places of a window. After them comes a tile for the
/// offsets and, with conditions, one for the factors: each has a row for the constant, and one for each condition.
#[derive(CubeLaunch, CubeType)]
pub struct Learning {
    pub windows: Windows,
    pub window_length: usize,
    /// The first row after the kernel's tiles.
    pub affine_row: usize,
    pub weights: Weights,
    /// As in [`super::backward::Gradients`] and [`super::backward::Arrival`].
    pub of_layer: Array<f32>,
    pub plane: usize,
    pub weight_count: usize,
}

#[cube]
impl Learning {
    fn write(&self, shares: &mut Array<f32>, row_start: usize, place: Place, first: f32, second: f32) {
        let start = place.share * self.weight_count + row_start;
        let partner = place.pair + self.weights.outputs.div_ceil(2);
        shares[start + place.pair] = first;
        if partner < self.weights.outputs {
            shares[start + partner] = second;
        }
    }
}

#[cube]
impl Product<Array<f32>> for Learning {
    fn left(&self, row: usize, term: usize) -> f32 {
        let index = row % TILE_ROWS;
        let mut value = 0.0f32;
        if row < self.window_length {
            value = self.windows.at(term, row);
        } else if row >= self.affine_row && index == 0 {
            value = 1.0;
        } else if row >= self.affine_row && index <= self.weights.condition_count {
            value = self.weights.conditions.at(self.windows.sites.div(term), index - 1);
        }
        value
    }

    fn right(&self, first_row: usize, term: usize, column: usize) -> f32 {
        let plane = (usize::max(first_row + TILE_ROWS, self.affine_row) - self.affine_row) / TILE_ROWS;
        self.of_layer[plane * self.plane + term * self.weights.outputs + column]
    }

    fn put(&self, target: &mut Array<f32>, place: Place, first: f32, second: f32) {
        let (row, index, outputs) = (place.row, place.row % TILE_ROWS, self.weights.outputs);
        if row < self.window_length {
            self.write(target, self.weights.starts.kernel + row * outputs, place, first, second);
        } else if row == self.affine_row {
            self.write(target, self.weights.starts.bias, place, first, second);
        } else if row > self.affine_row && index >= 1 && index <= self.weights.condition_count {
            let start = select(row < self.affine_row + TILE_ROWS, self.weights.starts.shift, self.weights.starts.gain);
            self.write(target, start + (index - 1) * outputs, place, first, second);
        }
    }
}

#[cube(launch)]
pub fn layer_learning(layer: &Learning, shares: &mut Array<f32>, tiles: &Tiles) {
    multiply::<Array<f32>, Learning>(layer, shares, tiles);
}

#[cube(launch)]
pub fn add_shares(shares: &Array<f32>, gradient: &mut Array<f32>, share_count: usize, weight_count: usize) {
    if ABSOLUTE_POS < weight_count {
        let mut sum = 0.0f32;
        for share in 0..share_count {
            sum += shares[share * weight_count + ABSOLUTE_POS];
        }
        gradient[ABSOLUTE_POS] = sum;
    }
}
