//! Fetches a pinned conda-forge package and unpacks its programs.
//!
//! Nothing is unpacked before the checksum matches, and a package's folder appears in the cache whole or not at all.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use sha2::{Digest, Sha256};
use ureq::tls::RootCerts;

/// One file of the channel, and the programs that we take from its `bin/`.
pub(crate) struct Package {
    pub file: &'static str,
    pub sha256: &'static str,
    pub programs: &'static [&'static str],
}

/// The folder in `cache` that holds the package's programs, downloaded first if need be.
pub(crate) fn unpacked(package: &Package, cache: &Path) -> Result<PathBuf> {
    let folder = cache.join(package.file);
    if folder.is_dir() {
        return Ok(folder);
    }
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if !folder.is_dir() {
        let staging = cache.join("staging");
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        fs::create_dir(&staging)?;
        unpack(package, &fetch(package.file, cache)?, &staging)?;
        fs::rename(&staging, &folder)?;
    }
    Ok(folder)
}

fn fetch(file: &str, cache: &Path) -> Result<Vec<u8>> {
    let channel =
        Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(cache.to_owned()));
    let url = channel.platform_url(Subdir::Linux64).join(file)?;
    let agent = ureq::Agent::config_builder()
        .tls_config(crate::tls::trusting(RootCerts::PlatformVerifier))
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_per_read(Some(Duration::from_secs(120)))
        .build()
        .new_agent();
    let body = agent.get(url.as_str()).call()?.into_body();
    let total =
        body.content_length().map_or("?".into(), |bytes| bytes.div_ceil(1 << 20).to_string());

    // Written to the stream itself, since the test harness would capture `eprintln!`.
    let report = |bytes: usize| {
        writeln!(io::stderr(), "Downloading {file}: {} of {total} MiB", bytes.div_ceil(1 << 20))
    };
    report(0)?;
    let (mut reader, mut data, mut reported) = (body.into_reader(), Vec::new(), Instant::now());
    while reader.by_ref().take(1 << 18).read_to_end(&mut data)? > 0 {
        if reported.elapsed() > Duration::from_secs(2) {
            report(data.len())?;
            reported = Instant::now();
        }
    }
    report(data.len())?;
    Ok(data)
}

fn unpack(package: &Package, data: &[u8], into: &Path) -> Result<()> {
    let sha256 = hex::encode(Sha256::digest(data));
    ensure!(sha256 == package.sha256, "its SHA-256 is {sha256}, not the pinned {}", package.sha256);
    match package.file.strip_suffix(".conda") {
        Some(stem) => {
            let mut zip = zip::ZipArchive::new(Cursor::new(data))?;
            take_programs(
                zstd::Decoder::new(zip.by_name(&format!("pkg-{stem}.tar.zst"))?)?,
                package.programs,
                into,
            )
        }
        None => take_programs(bzip2::read::BzDecoder::new(data), package.programs, into),
    }
}

fn take_programs(tar: impl Read, programs: &[&str], into: &Path) -> Result<()> {
    let mut missing = programs.to_vec();
    let mut archive = tar::Archive::new(tar);
    let mut entries = archive.entries()?;
    while !missing.is_empty() {
        let mut entry =
            entries.next().with_context(|| format!("it holds no bin/{}", missing[0]))??;
        let path = entry.path()?.into_owned();
        if let Some(index) = missing.iter().position(|name| path == Path::new("bin").join(name)) {
            entry.unpack(into.join(missing.swap_remove(index)))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_with_another_checksum_is_not_unpacked() {
        let folder = tempfile::tempdir().unwrap();
        let package = Package { file: "etcd.tar.bz2", sha256: "00", programs: &["etcd"] };
        let error = unpack(&package, b"something else", folder.path()).unwrap_err().to_string();
        assert!(error.contains("not the pinned 00"), "{error}");
    }
}
