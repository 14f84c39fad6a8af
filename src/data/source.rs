//! From a path to text: decompression and decoding.

use super::Error;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

fn open(path: &Path) -> Result<File, Error> {
    File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::new(path, "there is no such file"),
        _ => unreadable(path, error),
    })
}

pub(super) fn unreadable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::new(path, format_args!("it cannot be read: {error}"))
}

/// Decompressed text that is refused once it has grown far more than real data does.
struct Bounded<R> {
    text: R,
    /// The compressed file, whose position is shared with the decoder.
    source: File,
    produced: u64,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.produced += count as u64;
        match self.produced > 1 << 25
            && self.source.stream_position().is_ok_and(|consumed| self.produced > 200 * consumed)
        {
            true => Err(io::Error::other(
                "it unpacks to over 200 times its size, which is past the limit",
            )),
            false => Ok(count),
        }
    }
}

/// Refuses a file that is stored in more than `limit` bytes, without reading it.
pub(super) fn check_size(path: &Path, limit: u64) -> Result<(), Error> {
    if path.metadata().is_ok_and(|file| file.len() > limit) {
        Err(too_large(path, limit))
    } else {
        Ok(())
    }
}

fn too_large(path: &Path, limit: u64) -> Error {
    Error::new(path, format_args!("it is larger than the limit of {} MB", limit >> 20))
}

/// Hands `read` the text of a plain, `.gz` or `.zip` file, as UTF-8 without a byte-order mark. In a
/// zip it is the file with one of the `names`, at any depth, or else the only file.
pub(super) fn with_text<T>(
    path: &Path,
    names: &[&str],
    read: impl FnOnce(&mut dyn Read) -> Result<T, Error>,
) -> Result<T, Error> {
    let decoded = |bytes: &mut dyn Read| {
        read(&mut DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
    };
    let mut file = open(path)?;
    let source = file.try_clone().map_err(|error| unreadable(path, error))?;
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("gz") => {
            decoded(&mut Bounded { text: MultiGzDecoder::new(file), source, produced: 0 })
        }
        Some("zip") => {
            let mut archive =
                zip::ZipArchive::new(file).map_err(|error| unreadable(path, error))?;
            let listed = archive.file_names().filter_map(|name| Some(name.ok()?.into_owned()));
            let name =
                choose(listed.collect(), names).map_err(|message| Error::new(path, message))?;
            decoded(&mut Bounded {
                text: archive.by_name(&name).map_err(|error| unreadable(path, error))?,
                source,
                produced: 0,
            })
        }
        _ => decoded(&mut file),
    }
}

fn choose(mut files: Vec<String>, names: &[&str]) -> Result<String, String> {
    files.retain(|file| !file.ends_with('/') && !file.starts_with("__MACOSX/"));
    let named = |file: &String| {
        let base = file.rsplit(['/', '\\']).next().unwrap_or(file);
        names.iter().any(|name| name.eq_ignore_ascii_case(base))
    };
    match &files.iter().filter(|file| files.len() == 1 || named(file)).collect::<Vec<_>>()[..] {
        [only] => Ok((*only).clone()),
        [first, second, ..] => {
            Err(format!("it holds both `{first}` and `{second}`; unpack the one you want"))
        }
        [] if names.is_empty() => {
            Err(format!("it holds {} files; unpack the one you want", files.len()))
        }
        [] => Err(format!("it holds no `{}`", names.join("` or `"))),
    }
}

/// The whole text of a file of at most `limit` bytes.
///
/// # Errors
/// If the file cannot be read or is larger.
pub fn read_text(path: &Path, limit: u64) -> Result<String, Error> {
    Ok(decode(read_bytes(path, limit)?))
}

/// Bytes that are not UTF-8 are in a code page, as Windows saves text.
pub(super) fn decode(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        // The detector is slow, and a megabyte tells it all that it can learn.
        let rest = &error.as_bytes()[error.utf8_error().valid_up_to().saturating_sub(100)..];
        detector.feed(&rest[..rest.len().min(1 << 20)], false);
        // Told of a Western country, it takes a lone `µs` for that, and not for a Chinese character.
        detector.guess(Some(b"de"), Utf8Detection::Deny).decode(error.as_bytes()).0.into()
    })
}

/// The start of a file's text.
pub(crate) fn head(path: &Path, names: &[&str]) -> Result<String, Error> {
    with_text(path, names, |text| {
        let mut bytes = Vec::new();
        text.take(1 << 16).read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    })
}

pub(super) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    check_size(path, limit)?;
    with_text(path, &[], |text| {
        let mut bytes =
            Vec::with_capacity(path.metadata().map_or(0, |file| file.len() as usize + 1));
        text.take(limit).read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
        let more =
            bytes.len() as u64 == limit && text.read(&mut [0; 8]).is_ok_and(|count| count > 0);
        if more { Err(too_large(path, limit)) } else { Ok(bytes) }
    })
}

/// The SHA-256 of a file as it is stored, in hexadecimal.
///
/// # Errors
/// If the file cannot be read.
pub fn digest(path: &Path) -> Result<String, Error> {
    let (mut file, mut hash, mut buffer) = (open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer).map_err(|error| unreadable(path, error))? {
            0 => return Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            count => hash.update(&buffer[..count]),
        }
    }
}
