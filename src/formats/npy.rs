//! NumPy arrays of numbers.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use half::f16;
use npyz::{NpyHeader, Order, WriteOptions, WriterBuilder};

/// The first bytes of every .npy file.
pub const MAGIC: &[u8] = b"\x93NUMPY";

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
    Values::new(&header, file)?.take(shape.iter().product())
}

/// Reads the header and no more. The parser believes any length, shape and nesting, so those are bounded first.
pub fn header(reader: &mut impl Read) -> Result<NpyHeader> {
    const LONGEST: usize = 4096;
    let mut bytes = vec![0; 12];
    ensure!(reader.read_exact(&mut bytes).is_ok() && bytes.starts_with(MAGIC), "it is not a .npy file");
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

/// How one value is stored.
#[derive(Clone, Copy)]
pub struct Element {
    pub is_float: bool,
    pub bytes: usize,
    is_big_endian: bool,
    /// Takes little-endian bytes.
    decode: fn(&[u8]) -> Vec<f64>,
}

impl Element {
    pub fn of(header: &NpyHeader) -> Result<Self> {
        fn each<const N: usize>(bytes: &[u8], decode: impl Fn([u8; N]) -> f64) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|&value| decode(value)).collect()
        }
        let described = header.dtype().descr();
        let described = described.trim_matches('\'');
        let code = described.trim_start_matches(['<', '>', '|']);
        let decode: fn(&[u8]) -> Vec<f64> = match code {
            "f2" => |bytes| each(bytes, |value| f16::from_le_bytes(value).into()),
            "f4" => |bytes| each(bytes, |value| f32::from_le_bytes(value).into()),
            "f8" => |bytes| each(bytes, f64::from_le_bytes),
            "i1" => |bytes| each(bytes, |value| i8::from_le_bytes(value).into()),
            "i2" => |bytes| each(bytes, |value| i16::from_le_bytes(value).into()),
            "i4" => |bytes| each(bytes, |value| i32::from_le_bytes(value).into()),
            "i8" => |bytes| each(bytes, |value| i64::from_le_bytes(value) as f64),
            "u1" | "b1" => |bytes| each(bytes, |value| u8::from_le_bytes(value).into()),
            "u2" => |bytes| each(bytes, |value| u16::from_le_bytes(value).into()),
            "u4" => |bytes| each(bytes, |value| u32::from_le_bytes(value).into()),
            "u8" => |bytes| each(bytes, |value| u64::from_le_bytes(value) as f64),
            "c8" | "c16" => bail!("it holds complex numbers; save numpy.angle of it"),
            "O" => bail!("it holds pickled Python objects; load it with allow_pickle=True, and save a plain array"),
            _ => bail!("its type is '{described}', not float16, float32, float64 or an integer"),
        };
        let (kind, bytes) = code.split_at(1);
        Ok(Self { is_float: kind == "f", bytes: bytes.parse()?, is_big_endian: described.starts_with('>'), decode })
    }
}

/// The values of an array, in the order of the file. Whole blocks are decoded at once, for speed.
pub struct Values<R> {
    reader: R,
    element: Element,
}

impl<R: Read> Values<R> {
    /// `reader` stands just after `header`.
    pub fn new(header: &NpyHeader, reader: R) -> Result<Self> {
        Ok(Self { reader, element: Element::of(header)? })
    }

    pub fn take(&mut self, count: usize) -> Result<Vec<f64>> {
        let mut bytes = vec![0; count * self.element.bytes];
        self.reader.read_exact(&mut bytes).context("it ends before its shape is filled")?;
        if self.element.is_big_endian {
            bytes.chunks_exact_mut(self.element.bytes).for_each(<[u8]>::reverse);
        }
        Ok((self.element.decode)(&bytes))
    }
}
