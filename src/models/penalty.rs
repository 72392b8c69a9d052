//! The terms of a GAN's losses, and the one input of its critics that is no mean, in Burn's own operations.

use std::f32::consts::TAU;

use burn::backend::Autodiff;
use burn::prelude::*;
use burn::tensor::activation::log_sigmoid;

use super::generator::gaussian_surprise;
use super::operations::rows;

/// The auxiliary network's first output is its guess of T, less this.
pub const USUAL_TEMPERATURE: f32 = 1.0;
/// Keep the logit of a length, and its derivative, finite at zero and at one.
pub const LOGIT_MARGIN: f32 = 0.01;
pub const LEAST_SQUARE: f32 = 1e-6;

/// What each sample of a batch is charged, from its row of a matrix.
#[derive(Clone)]
pub enum Penalty<B: Backend> {
    /// From the discriminator's logit: minus the log probability of the verdict "real" for so many of the first rows,
    /// and of "generated" for the others.
    Verdict { real: usize },
    /// From the auxiliary network's mean and log width: its surprise at these temperatures.
    Guess { temperatures: Tensor<B, 2> },
    /// From a configuration, as unit vectors or in turns: the square of its magnetisation along y.
    Magnetization { vectors: bool },
}

impl<B: Backend> Penalty<B> {
    pub fn mean_over(self, given: Tensor<Autodiff<B>, 2>) -> Tensor<Autodiff<B>, 1> {
        let ([samples, columns], device) = (given.dims(), given.device());
        let each = match self {
            Self::Verdict { real } => {
                let signs = (0..samples).map(|sample| if sample < real { 1.0 } else { -1.0 }).collect();
                -log_sigmoid(given * rows(signs, samples, &device))
            }
            Self::Guess { temperatures } => {
                let (mean, log_width) = (given.clone().narrow(1, 0, 1) + USUAL_TEMPERATURE, given.narrow(1, 1, 1));
                gaussian_surprise(Tensor::from_inner(temperatures), mean, log_width)
            }
            Self::Magnetization { vectors: true } => {
                given.matmul(rows([0.0, 2.0 / columns as f32].repeat(columns / 2), columns, &device)).square()
            }
            Self::Magnetization { vectors: false } => (given * TAU).sin().mean_dim(1).square(),
        };
        each.mean()
    }
}

/// Adds a column to lattice means whose first two are the mean spin: the logit of that spin's length.
///
/// It varies alike at all T. A critic without it lets hot samples spread too little in m.
pub fn with_order_logit<B: Backend>(means: Tensor<B, 2>) -> Tensor<B, 2> {
    let length = (means.clone().narrow(1, 0, 2).square().sum_dim(1) + LEAST_SQUARE).sqrt();
    let odds = (length.clone() + LOGIT_MARGIN) / (-length + (1.0 + LOGIT_MARGIN));
    Tensor::cat(vec![means, odds.log()], 1)
}
