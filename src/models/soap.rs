//! SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenvectors of each layer's gradient covariances.
//!
//! A regression to high precision is badly conditioned, and this gets much further in the same time than Adam does.

use nalgebra::{DMatrix, DMatrixView};
use serde::{Deserialize, Serialize};

use super::stack::Stack;

type Matrix = DMatrix<f32>;

const MOMENTUM: f32 = 0.95;
/// The decay of the second moments, and of the covariances each time that they are added to.
const MEMORY: f32 = 0.99;
/// After the first few steps, the covariances take every few gradients, and the bases follow them less often still.
const FIRST_STEPS: usize = 8;
const COVARIANCE_STEPS: usize = 2;
const BASIS_STEPS: usize = 40;
/// A direction whose gradient is this far below the layer's mean holds only rounding, and must not take full steps.
const FLOOR: f32 = 1e-3;
/// A step moves a layer's output in proportion to its inputs, so wider layers take smaller ones.
const WIDEST_AT_FULL_RATE: f32 = 160.0;

#[derive(Default, Serialize, Deserialize)]
pub struct Soap {
    steps: usize,
    layers: Vec<LayerState>,
}

/// The rows or the columns of a layer's matrix.
#[derive(Serialize, Deserialize)]
struct Axis {
    covariance: Matrix,
    /// Its eigenvectors as columns, roughly.
    basis: Matrix,
}

/// The matrix is a layer's kernel with its bias, as `[outputs, inputs + 1]`. Both moments are in the axes' bases.
#[derive(Serialize, Deserialize)]
struct LayerState {
    outputs: Axis,
    inputs: Axis,
    first_moment: Matrix,
    second_moment: Matrix,
}

impl Axis {
    fn new(length: usize) -> Self {
        Self { covariance: Matrix::zeros(length, length), basis: Matrix::identity(length, length) }
    }

    /// One step of orthogonal iteration. Returns the matrix that takes old coordinates to new ones.
    fn follow_covariance(&mut self) -> Matrix {
        let scale = self.covariance.trace().max(f32::MIN_POSITIVE);
        // The small share of the old basis keeps directions in place that no gradient has touched.
        let image = &self.covariance / scale * &self.basis + &self.basis * 1e-9;
        let eigenvalue = |column: usize| image.column(column).dot(&self.basis.column(column));
        let mut largest_first: Vec<usize> = (0..image.ncols()).collect();
        largest_first.sort_by(|&one, &other| eigenvalue(other).total_cmp(&eigenvalue(one)));
        let basis = image.select_columns(&largest_first).qr().q();
        let change = basis.transpose() * &self.basis;
        self.basis = basis;
        change
    }
}

impl LayerState {
    fn new(outputs: usize, inputs: usize) -> Self {
        Self {
            outputs: Axis::new(outputs),
            inputs: Axis::new(inputs),
            first_moment: Matrix::zeros(outputs, inputs),
            second_moment: Matrix::zeros(outputs, inputs),
        }
    }

    fn add_to_covariances(&mut self, gradient: DMatrixView<f32>) {
        let transposed = gradient.transpose();
        self.outputs.covariance.gemm(1.0 - MEMORY, &gradient, &transposed, MEMORY);
        self.inputs.covariance.gemm(1.0 - MEMORY, &transposed, &gradient, MEMORY);
    }

    fn follow_covariances(&mut self) {
        let (left, right) = (self.outputs.follow_covariance(), self.inputs.follow_covariance().transpose());
        self.first_moment = &left * &self.first_moment * &right;
        // Variances of independent directions mix by the squares.
        self.second_moment = left.component_mul(&left) * &self.second_moment * right.component_mul(&right);
    }

    fn direction(&mut self, gradient: DMatrixView<f32>, steps: usize) -> Matrix {
        let mut turned = self.outputs.basis.transpose() * gradient * &self.inputs.basis;
        let (first, second) = (self.first_moment.as_mut_slice(), self.second_moment.as_mut_slice());
        for ((first, second), gradient) in first.iter_mut().zip(second.iter_mut()).zip(turned.as_slice()) {
            *first += (1.0 - MOMENTUM) * (gradient - *first);
            *second += (1.0 - MEMORY) * (gradient * gradient - *second);
        }
        let filled = |decay: f32| 1.0 - decay.powf(steps as f32);
        let scale = filled(MEMORY).sqrt() / filled(MOMENTUM) * (WIDEST_AT_FULL_RATE / turned.ncols() as f32).min(1.0);
        let floor = FLOOR * (second.iter().sum::<f32>() / second.len() as f32).sqrt() + 1e-20;
        for ((step, first), second) in turned.as_mut_slice().iter_mut().zip(&*first).zip(&*second) {
            *step = scale * first / (second.sqrt() + floor);
        }
        &self.outputs.basis * turned * self.inputs.basis.transpose()
    }
}

impl Soap {
    pub fn steps_taken(&self) -> usize {
        self.steps
    }

    /// The step for a rate of one, against which the weights of a stack of dense layers should move.
    pub fn direction(&mut self, stack: &Stack, gradient: &[f32]) -> Vec<f32> {
        if self.layers.is_empty() {
            let shapes = stack.layers.iter().map(|(layer, place)| (layer.outputs, place.takes.channels + 1));
            self.layers = shapes.map(|(outputs, inputs)| LayerState::new(outputs, inputs)).collect();
        }
        self.steps += 1;
        let is_due = |period: usize| self.steps <= FIRST_STEPS || self.steps.is_multiple_of(period);
        let mut direction = Vec::with_capacity(gradient.len());
        for (state, (_, place)) in self.layers.iter_mut().zip(&stack.layers) {
            let (outputs, inputs) = state.first_moment.shape();
            let gradient = DMatrixView::from_slice(&gradient[place.kernel.start..place.bias.end], outputs, inputs);
            if is_due(COVARIANCE_STEPS) {
                state.add_to_covariances(gradient);
            }
            if is_due(BASIS_STEPS) {
                state.follow_covariances();
            }
            direction.extend_from_slice(state.direction(gradient, self.steps).as_slice());
        }
        direction
    }
}
