//! Whole NumPy arrays of floats.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{NpyFile, NpyHeader, Order, WriteOptions, WriterBuilder};

/// Writes float64 values in C order.
pub fn write(path: &Path, shape: &[usize], values: &[f64]) -> Result<()> {
    let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
    let file = BufWriter::new(File::create(path)?);
    let mut writer = WriteOptions::new().default_dtype().shape(&shape).writer(file).begin_nd()?;
    writer.extend(values.iter().copied())?;
    Ok(writer.finish()?)
}

/// Reads an array in C order, which must have `shape`.
pub fn read(path: &Path, shape: &[usize]) -> Result<Vec<f64>> {
    let mut file = BufReader::new(File::open(path)?);
    let array = NpyFile::with_header(header(&mut file)?, file);
    let found = shape_of(array.header());
    ensure!(found == shape, "its shape is {found:?}, not {shape:?}");
    ensure!(array.order() == Order::C || shape.len() < 2, "it is in Fortran order; save numpy.ascontiguousarray of it");
    Ok(floats(array)?.collect::<Result<_, _>>()?)
}

/// Reads the header and no more. The parser believes any length, shape and nesting, so those are bounded first.
pub fn header(reader: &mut impl Read) -> Result<NpyHeader> {
    const LONGEST: usize = 4096;
    let mut bytes = vec![0; 12];
    ensure!(reader.read_exact(&mut bytes).is_ok() && bytes.starts_with(b"\x93NUMPY"), "it is not a .npy file");
    let length = match bytes[6] {
        1 => 10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]])),
        _ => 12 + u32::from_le_bytes([bytes[8], bytes[9], bytes[10], bytes[11]]) as usize,
    };
    ensure!((12..=LONGEST).contains(&length), "its header is damaged");
    bytes.resize(length, 0);
    reader.read_exact(&mut bytes[12..]).context("its header is cut short")?;
    let text = String::from_utf8_lossy(&bytes[12..]);
    let numbers = text.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse::<f64>().ok());
    ensure!(
        numbers.map(|number| number.max(1.0)).product::<f64>() < 1e17,
        "its shape is past the limit of 1e16 values"
    );
    ensure!(text.matches(['(', '[', '{']).count() <= 4, "it is not a plain array of numbers");
    NpyHeader::from_reader(&bytes[..]).context("its header is damaged")
}

pub fn shape_of(header: &NpyHeader) -> Vec<usize> {
    header.shape().iter().map(|&length| length as usize).collect()
}

/// The values of a float32 or float64 array, in the order of the file.
pub fn floats<'a>(array: NpyFile<impl Read + 'a>) -> Result<Box<dyn Iterator<Item = std::io::Result<f64>> + 'a>> {
    match array.try_data::<f32>() {
        Ok(values) => Ok(Box::new(values.map(|value| value.map(f64::from)))),
        Err(array) => match array.try_data::<f64>() {
            Ok(values) => Ok(Box::new(values)),
            Err(array) => bail!("its type is {}, not float32 or float64", array.dtype().descr()),
        },
    }
}
