//! Every model on a GPU against the CPU. Without a card, Mesa's software Vulkan stands in.

use super::dataset::Dataset;
use super::training::{Checkpoint, Schedule, Supervisor};
use super::*;
use crate::stage::{Device, DeviceChoice};

const SIZE: usize = 5;

struct Unwatched;

impl Supervisor for Unwatched {
    fn stepped(&self, _: usize) -> bool {
        false
    }

    fn save(&self, _: &Checkpoint) -> anyhow::Result<()> {
        Ok(())
    }
}

fn architectures() -> [Architecture; 4] {
    let implicit = Gan {
        width: 4,
        discriminator_width: 4,
        head_width: 8,
        site_noise: false,
        vectors: true,
        periodic: true,
        align: true,
        noise: Noise::Lattice,
        jitter: 0.3,
        auxiliary_data: AuxiliaryData::Real,
        // Small, or its gradient would hide a fault in those that come through the critics.
        lambda: 0.01,
        gamma: 1.0,
    };
    let plain =
        Gan { site_noise: true, vectors: false, periodic: false, align: false, noise: Noise::Vector, ..implicit };
    [
        Architecture::Gan(implicit),
        Architecture::Gan(plain),
        Architecture::Vae(Vae { width: 4, latent: 5 }),
        Architecture::Autoregressive(Autoregressive { width: 8 }),
    ]
}

/// The weights after some steps, and the mean losses.
fn trained(architecture: &Architecture, steps: usize, device: Device) -> (Vec<Vec<f32>>, Vec<f64>) {
    let angles = crate::simd::normals(&mut crate::random::stream("parity", &[]), 2 * 20 * SIZE * SIZE);
    let data = Dataset::new(SIZE, vec![0.5, 1.5], angles);
    let schedule = Schedule { steps, batch: 8, learning_rate: 1e-3 };
    let (weights, losses) =
        train(architecture, data, schedule, Checkpoint::first(architecture, SIZE, 0, None), device, &Unwatched)
            .unwrap();
    (weights, losses.rows[0].iter().map(|cell| cell.number()).collect())
}

fn samples(model: &Model, device: Device) -> Samples {
    let (sender, receiver) = std::sync::mpsc::channel();
    draw(model, &[0.9], 8, 0, device, &|samples| Ok(sender.send(samples)?)).unwrap();
    receiver.recv().unwrap()
}

#[test]
fn losses_gradients_steps_and_samples_match_the_cpu() {
    keep_kernels_in(&std::env::temp_dir().join("xyexp-parity-kernels"));
    let choice = if cfg!(feature = "wgpu") { DeviceChoice::Wgpu(None) } else { DeviceChoice::Cuda(None) };
    let gpu = match Hardware::probe().gpus(choice) {
        Ok(gpus) => gpus[0],
        Err(missing) if std::env::var_os("XYEXP_TEST_EVERYTHING").is_none() => return eprintln!("skipped: {missing}"),
        Err(missing) => panic!("{missing}"),
    };
    for architecture in architectures() {
        let name = serde_json::to_string(&architecture).unwrap();
        // Adam's first step is the sign of the gradient, and later ones depend on its size. Each moves a weight
        // by about the learning rate, so a wrong gradient shows far above this bound.
        for steps in [1, 4] {
            let [(on_cpu, cpu_losses), (on_gpu, gpu_losses)] =
                [Device::Cpu, gpu].map(|device| trained(&architecture, steps, device));
            for (cpu, gpu) in cpu_losses.iter().zip(gpu_losses) {
                assert!((cpu - gpu).abs() < 1e-3 * cpu.abs().max(1.0), "{name}: a loss is {gpu}, not {cpu}");
            }
            for (cpu, gpu) in on_cpu.iter().zip(&on_gpu) {
                let distance = cpu.iter().zip(gpu).map(|(cpu, gpu)| (cpu - gpu).abs()).sum::<f32>() / cpu.len() as f32;
                assert!(distance < 1e-5, "{name}: after {steps} steps the weights differ by {distance}");
            }
        }
        let weights = trained(&architecture, 4, Device::Cpu).0;
        let (model, temperatures) = Default::default();
        let model =
            Model { card: Card { model, size: SIZE, architecture, steps: 4, temperatures, exclude: None }, weights };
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
}
