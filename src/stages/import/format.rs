//! What kind of file an import is, told by its content: endings such as .dat say nothing, and others lie.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use npyz::npz::NpzArchive;

use crate::formats::npy;

pub enum Format {
    Npy,
    Npz,
    Text,
    Foreign(Foreign),
}

/// A format that Python has to convert first.
#[derive(Clone, Copy)]
pub struct Foreign {
    pub name: &'static str,
    /// What to import besides NumPy.
    module: Option<&'static str>,
    /// The expression that gives the array, with `FILE` for the path.
    array: &'static str,
}

const fn foreign(name: &'static str, module: &'static str, array: &'static str) -> Foreign {
    Foreign { name, module: Some(module), array }
}

const PICKLE: Foreign = foreign("a Python pickle", "pickle", "pickle.load(open(FILE, 'rb'), encoding='latin1')");
const PYTORCH: Foreign = foreign("a PyTorch file", "torch", "torch.load(FILE, map_location='cpu').detach().numpy()");
const SPREADSHEET: Foreign = foreign("a spreadsheet", "pandas", "pandas.read_excel(FILE, header=None)");
const JSON: Foreign = foreign("JSON", "json", "json.load(open(FILE))");
const NETCDF: Foreign = foreign("a NetCDF file", "xarray", "xarray.open_dataset(FILE)['NAME']");
const SAFETENSORS: Foreign =
    foreign("a safetensors file", "safetensors.numpy", "safetensors.numpy.load_file(FILE)['NAME']");
const ZIP: Foreign =
    foreign("a zip archive without NumPy arrays", "zipfile", "numpy.loadtxt(zipfile.ZipFile(FILE).open('NAME'))");
const RAW: Foreign = Foreign {
    name: "binary data without a header that gives its type and shape",
    module: None,
    array: "numpy.fromfile(FILE, dtype='float64').reshape(-1, L, L)",
};

/// The first bytes of each format. The first match counts: PyTorch's older files are pickles too.
const SIGNATURES: &[(&[u8], Foreign)] = &[
    (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", PYTORCH),
    (b"\x80\x02", PICKLE),
    (b"\x80\x03", PICKLE),
    (b"\x80\x04", PICKLE),
    (b"\x80\x05", PICKLE),
    (b"cnumpy", PICKLE),
    (b"(lp", PICKLE),
    (b"(dp", PICKLE),
    (b"\x89HDF", foreign("an HDF5 file", "h5py", "h5py.File(FILE)['NAME'][()]")),
    (b"MATLAB 7.3", foreign("a MATLAB 7.3 file", "h5py", "h5py.File(FILE)['NAME'][()].T")),
    (b"MATLAB", foreign("a MATLAB file", "scipy.io", "scipy.io.loadmat(FILE)['NAME']")),
    (b"CDF\x01", NETCDF),
    (b"CDF\x02", NETCDF),
    (b"PAR1", foreign("a Parquet file", "pandas", "pandas.read_parquet(FILE)")),
    (b"\xd0\xcf\x11\xe0", SPREADSHEET),
    (b"[[", JSON),
    (b"[\n", JSON),
    (b"{\"", JSON),
    (b"{\n", JSON),
];

/// The first bytes of a compressed file, and the command that unpacks it. What is inside may need no converting.
const COMPRESSED: &[(&[u8], &str)] =
    &[(b"\x1f\x8b\x08", "gunzip"), (b"BZh", "bunzip2"), (b"\xfd7zXZ", "unxz"), (b"\x28\xb5\x2f\xfd", "unzstd")];

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        File::open(path)?.take(4096).read_to_end(&mut start)?;
        if start.starts_with(npy::MAGIC) {
            return Ok(Self::Npy);
        }
        if start.starts_with(b"PK\x03\x04") {
            return Self::of_zip(path);
        }
        if let Some((_, command)) = COMPRESSED.iter().find(|(signature, _)| start.starts_with(signature)) {
            anyhow::bail!("it is compressed; unpack it with `{command}`");
        }
        // Its first eight bytes are a length, which may look like any signature.
        if start.get(6..10) == Some(b"\0\0{\"") {
            return Ok(Self::Foreign(SAFETENSORS));
        }
        if let Some((_, foreign)) = SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)) {
            return Ok(Self::Foreign(*foreign));
        }
        let mut decoded = Vec::new();
        crate::text::decoded(&start[..]).read_to_end(&mut decoded)?;
        let is_binary = decoded.iter().any(|&byte| byte < b'\t');
        Ok(if is_binary { Self::Foreign(RAW) } else { Self::Text })
    }

    fn of_zip(path: &Path) -> Result<Self> {
        let mut archive = NpzArchive::open(path)?;
        if archive.array_names().next().is_some() {
            return Ok(Self::Npz);
        }
        let mut holds = |ending: &str| archive.zip_archive().file_names().any(|name| name.ends_with(ending));
        Ok(Self::Foreign(if holds("data.pkl") {
            PYTORCH
        } else if holds("workbook.xml") || holds("content.xml") {
            SPREADSHEET
        } else {
            ZIP
        }))
    }
}

impl Foreign {
    /// The line of Python that saves the array of the file at `path` beside it.
    pub fn conversion(&self, path: &Path) -> String {
        // JSON's strings are Python's too.
        let quoted = |path: &Path| serde_json::Value::from(path.to_string_lossy()).to_string();
        format!(
            "import numpy{}; numpy.save({}, {})",
            self.module.map(|module| format!(", {module}")).unwrap_or_default(),
            quoted(&path.with_extension("converted.npy")),
            self.array.replace("FILE", &quoted(path))
        )
    }
}
