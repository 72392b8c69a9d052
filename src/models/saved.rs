//! A trained model on disk: `model.json` and `model.safetensors`.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use burn::prelude::Backend;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::Family;
use super::network::{Blueprint, Networks};
use crate::formats::MODEL_CARD;
use crate::system::System;

const WEIGHTS: &str = "model.safetensors";

/// What a model is and what it has seen, its parents included.
#[derive(Clone, Serialize, Deserialize)]
pub struct Card {
    /// What `model:` said.
    pub model: String,
    #[serde(default, skip_serializing_if = "System::is_plain_xy")]
    pub system: System,
    /// The largest that it was trained at.
    pub size: usize,
    /// The family and its parameters.
    pub architecture: serde_json::Value,
    pub steps: usize,
    /// Every temperature that it was trained at.
    pub temperatures: Vec<f64>,
    /// The open interval that its training left out.
    pub exclude: Option<[f64; 2]>,
}

pub struct Trained<F> {
    pub family: F,
    pub system: System,
    pub size: usize,
    /// The flat weights of each network.
    pub weights: Vec<Vec<f32>>,
}

/// The name, shape and place of each tensor in a network's flat weights.
fn tensors(blueprint: &Blueprint) -> impl Iterator<Item = (String, Vec<usize>, Range<usize>)> {
    blueprint.stack.layers.iter().enumerate().flat_map(move |(index, (layer, place))| {
        let parts = [
            (
                "kernel",
                vec![layer.kernel, layer.kernel, place.takes.channels + layer.noise, layer.outputs],
                &place.kernel,
            ),
            ("bias", vec![layer.outputs], &place.bias),
            ("gain", vec![layer.conditions, layer.outputs], &place.gain),
            ("shift", vec![layer.conditions, layer.outputs], &place.shift),
        ];
        let parts = parts.into_iter().filter(|(.., range)| !range.is_empty());
        parts.map(move |(part, shape, range)| (format!("{}.{index}.{part}", blueprint.name), shape, range.clone()))
    })
}

impl<F: Family> Trained<F> {
    /// Opens the model among `files`, a map from name to path.
    pub fn read(files: &BTreeMap<String, PathBuf>) -> Result<(Self, Card)> {
        let path = |name: &str| files.get(name).with_context(|| format!("the input is not a model: it has no {name}"));
        let card: Card = serde_json::from_slice(&fs::read(path(MODEL_CARD)?)?)
            .with_context(|| format!("cannot read {MODEL_CARD}"))?;
        let name = &card.model;
        ensure!(
            card.architecture["family"] == F::NAME,
            "the input is the model `{name}`, not one of the family `{}`",
            F::NAME
        );
        let family = F::from_description(&card.architecture)
            .with_context(|| format!("this `{name}` has the networks of an earlier version; train it again"))?;
        let bytes = fs::read(path(WEIGHTS)?)?;
        let stored = SafeTensors::deserialize(&bytes).with_context(|| format!("cannot read {WEIGHTS}"))?;
        let network = |blueprint: &Blueprint| {
            let mut weights = Vec::new();
            for (name, shape, _) in tensors(blueprint) {
                let tensor = stored.tensor(&name)?;
                ensure!(
                    tensor.shape() == shape && tensor.dtype() == Dtype::F32,
                    "{name} in {WEIGHTS} is not float32 of shape {shape:?}"
                );
                weights.extend(tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)));
            }
            Ok(weights)
        };
        let weights = family.blueprints(&card.system, card.size).iter().map(network).collect::<Result<_>>()?;
        Ok((Self { family, system: card.system.clone(), size: card.size, weights }, card))
    }

    pub fn write(&self, card: &Card, folder: &Path) -> Result<()> {
        let mut views = Vec::new();
        for (blueprint, weights) in self.family.blueprints(&self.system, self.size).iter().zip(&self.weights) {
            for (name, shape, range) in tensors(blueprint) {
                views.push((name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(&weights[range]))?));
            }
        }
        fs::write(folder.join(WEIGHTS), safetensors::serialize(views, None)?)?;
        Ok(fs::write(folder.join(MODEL_CARD), serde_json::to_vec_pretty(card)?)?)
    }

    pub(super) fn networks<B: Backend>(&self, device: &B::Device) -> Networks<B> {
        Networks::load(&self.family.blueprints(&self.system, self.size), &self.weights, device)
    }
}
