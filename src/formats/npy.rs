//! Whole NumPy arrays of floats.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{NpyHeader, Order, WriteOptions, WriterBuilder};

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
    let header = header(&mut file)?;
    let found = shape_of(&header);
    ensure!(found == shape, "its shape is {found:?}, not {shape:?}");
    ensure!(
        header.order() == Order::C || shape.len() < 2,
        "it is in Fortran order; save numpy.ascontiguousarray of it"
    );
    Floats::new(&header, file)?.take(shape.iter().product())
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

/// The values of a float32 or float64 array, in the order of the file. Whole blocks are decoded at once, for speed.
pub struct Floats<'a> {
    reader: Box<dyn Read + 'a>,
    bytes_each: usize,
    decode: fn(&[u8]) -> Vec<f64>,
}

impl<'a> Floats<'a> {
    /// `reader` stands just after `header`.
    pub fn new(header: &NpyHeader, reader: impl Read + 'a) -> Result<Self> {
        fn each<const N: usize, T: Into<f64>>(bytes: &[u8], decode: impl Fn([u8; N]) -> T) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|&value| decode(value).into()).collect()
        }
        let (bytes_each, decode): (_, fn(&[u8]) -> _) = match header.dtype().descr().trim_matches('\'') {
            "<f4" => (4, |bytes| each(bytes, f32::from_le_bytes)),
            ">f4" => (4, |bytes| each(bytes, f32::from_be_bytes)),
            "<f8" => (8, |bytes| each(bytes, f64::from_le_bytes)),
            ">f8" => (8, |bytes| each(bytes, f64::from_be_bytes)),
            other => bail!("its type is '{other}', not float32 or float64"),
        };
        Ok(Self { reader: Box::new(reader), bytes_each, decode })
    }

    pub fn take(&mut self, count: usize) -> Result<Vec<f64>> {
        let mut bytes = vec![0; count * self.bytes_each];
        self.reader.read_exact(&mut bytes).context("it ends before its shape is filled")?;
        Ok((self.decode)(&bytes))
    }
}
