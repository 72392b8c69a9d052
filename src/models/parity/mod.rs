//! The GPU's code against the CPU's. Without a card, Mesa's software Vulkan stands in.

mod operations;

use std::sync::LazyLock;

use itertools::Itertools;

use super::vae::Vae;
use super::*;
use crate::stage::{Device, DeviceChoice};

const SIZE: usize = 9;

struct Unwatched;

impl<F: Family> Supervisor<F> for Unwatched {
    fn stepped(&self, _: usize, _: &Course) -> bool {
        false
    }

    fn save(&self, _: &Checkpoint<F>) -> anyhow::Result<()> {
        Ok(())
    }

    fn wants_to_score(&self, _: usize) -> bool {
        false
    }

    fn score(&self, _: &Trained<F>) -> anyhow::Result<Vec<(String, f64)>> {
        Ok(Vec::new())
    }
}

/// The model after some steps, and the mean losses.
fn trained<F: Family>(family: &F, steps: usize, device: Device) -> (Trained<F>, Vec<f64>) {
    let angles = noise::normals(&mut crate::random::stream("parity", &[]), 2 * 20 * SIZE * SIZE);
    let data = Material::Data(Dataset::new(Default::default(), SIZE, vec![0.5, 1.5], angles));
    let schedule = Schedule { steps, batch: 7, learning_rate: 1e-3 };
    let first = Checkpoint::first(family, &data, 0, None);
    let (model, course) = train(family, data, schedule, first, device, &Unwatched).unwrap();
    (model, course.losses[0].values.iter().map(|(_, loss)| *loss).collect())
}

fn samples(model: &Trained<impl Family>, device: Device) -> Samples {
    let (sender, receiver) = std::sync::mpsc::channel();
    let request = Request { size: SIZE, temperatures: &[0.9], samples: 8, seed: 0 };
    model.draw(&request, device, &|samples| Ok(sender.send(samples)?)).unwrap();
    let join = |mut all: Samples, next: Samples| {
        all.angles.extend(next.angles);
        all.log_density.extend(next.log_density);
        all
    };
    receiver.try_iter().sorted_by_key(|batch| batch.first).reduce(join).unwrap()
}

pub static GPU: LazyLock<Option<Device>> = LazyLock::new(|| {
    let hardware = Hardware::probe();
    match hardware.gpus(DeviceChoice::Cuda(None)).or_else(|_| hardware.gpus(DeviceChoice::Wgpu(None))) {
        Ok(gpus) => Some(gpus[0]),
        Err(missing) if std::env::var_os("XYEXP_TEST_EVERYTHING").is_none() => {
            eprintln!("skipped: {missing}");
            None
        }
        Err(missing) => panic!("{missing}"),
    }
});

#[test]
fn the_autoregressive_models_first_step_and_samples_match_the_cpu() {
    // SOAP's first eigenvectors are ill-determined and magnify rounding, so later steps cannot be compared. The
    // model's own tests compare its gradients directly.
    let Some(gpu) = *GPU else { return };
    assert_parity(Autoregressive { width: 7, layers: 2 }, &[1], gpu);
}

#[test]
fn losses_gradients_steps_and_samples_match_the_cpu() {
    let Some(gpu) = *GPU else { return };
    for (preset, networks) in [(IMPLICIT_GAN, "xyexp"), (C_GAN, "xyexp"), (IMPLICIT_GAN, "paper")] {
        let (gan, _) = (preset.defaults)(SIZE, &[("networks".to_owned(), networks.into())].into_iter().collect());
        // A small lambda, or its gradient would hide a fault in those that come through the critics.
        assert_parity(
            Gan { width: 5, discriminator_width: 3, head_width: 9, jitter: 0.3, lambda: 0.01, gamma: 1.0, ..gan },
            &[1, 4],
            gpu,
        );
    }
    assert_parity(Vae { width: 3, latent: 5 }, &[1, 4], gpu);
}

fn assert_parity(family: impl Family, step_counts: &[usize], gpu: Device) {
    let name = family.described();
    // Adam's first step is the sign of the gradient, and later ones depend on its size. Each moves a weight
    // by about the learning rate, so a wrong gradient shows far above this bound.
    for &steps in step_counts {
        let [(on_cpu, cpu_losses), (on_gpu, gpu_losses)] =
            [Device::Cpu, gpu].map(|device| trained(&family, steps, device));
        for (cpu, gpu) in cpu_losses.iter().zip(gpu_losses) {
            assert!((cpu - gpu).abs() < 1e-3 * cpu.abs().max(1.0), "{name}: a loss is {gpu}, not {cpu}");
        }
        for (cpu, gpu) in on_cpu.weights.iter().zip(&on_gpu.weights) {
            let distance = cpu.iter().zip(gpu).map(|(cpu, gpu)| (cpu - gpu).abs()).sum::<f32>() / cpu.len() as f32;
            assert!(distance < 1e-5, "{name}: after {steps} steps the weights differ by {distance}");
        }
    }
    let (model, _) = trained(&family, 4, Device::Cpu);
    let [on_cpu, on_gpu] = [Device::Cpu, gpu].map(|device| samples(&model, device));
    assert!(
        on_cpu.angles.iter().zip(&on_gpu.angles).all(|(cpu, gpu)| ((cpu - gpu) / 2.0).sin().abs() < 1e-3),
        "{name}: samples"
    );
    assert!(
        on_cpu.log_density.iter().zip(&on_gpu.log_density).all(|(cpu, gpu)| (cpu - gpu).abs() < 1e-2),
        "{name}: densities"
    );
}
