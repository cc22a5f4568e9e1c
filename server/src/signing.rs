//! `muster firmware`: the owner's key, which no server ever needs.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Subcommand;
use ed25519_dalek::{
    SigningKey,
    pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes, spki::der::pem::LineEnding},
};
use muster_model::firmware::{checked_version, signing};
use sha2::{Digest, Sha256};

#[derive(Subcommand)]
pub enum Command {
    /// Print the public key that devices and gateways are to trust, after making the private key if the file does not exist
    Key {
        /// The private key: Ed25519, as PEM
        #[arg(long, env = "MUSTER_FIRMWARE_KEY", value_name = "FILE")]
        key: PathBuf,
    },
    /// Print an image's signature, to be given with its upload
    Sign {
        /// The private key: Ed25519, as PEM
        #[arg(long, env = "MUSTER_FIRMWARE_KEY", value_name = "FILE")]
        key: PathBuf,
        /// The key of the product that the image is for
        #[arg(long, env = "MUSTER_PRODUCT")]
        product: String,
        /// The version that it will be published as
        #[arg(long, env = "MUSTER_FIRMWARE_VERSION")]
        version: String,
        image: PathBuf,
    },
}

pub fn run(command: Command, out: &mut impl Write) -> Result<()> {
    let line = match command {
        Command::Key { key } => {
            if !key.exists() {
                make_key(&key).with_context(|| format!("cannot write {}", key.display()))?;
                eprintln!("muster: made {}; keep it secret, and off the server", key.display());
            }
            hex::encode(read_key(&key)?.verifying_key())
        }
        Command::Sign { key, product, version, image } => {
            let sha256 =
                hash(&image).with_context(|| format!("cannot read {}", image.display()))?;
            signing::sign(&read_key(&key)?, &product, &checked_version(&version)?, &sha256)
        }
    };
    Ok(writeln!(out, "{line}")?)
}

fn make_key(path: &Path) -> Result<()> {
    // Without the public half, which OpenSSL before 3.2 cannot read.
    let pem = KeypairBytes { secret_key: rand::random(), public_key: None }
        .to_pkcs8_pem(LineEnding::LF)?;
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(pem.as_bytes())?;
    Ok(file.sync_all()?)
}

fn read_key(path: &Path) -> Result<SigningKey> {
    let pem = fs::read(path).with_context(|| {
        format!("cannot read {}: `muster firmware key` makes a key", path.display())
    })?;
    SigningKey::from_pkcs8_pem(String::from_utf8_lossy(&pem).trim()).ok().with_context(|| {
        format!("{} is not an unencrypted Ed25519 private key in PEM", path.display())
    })
}

fn hash(path: &Path) -> io::Result<String> {
    let (mut file, mut hash) = (BufReader::new(File::open(path)?), Sha256::new());
    while let block @ [_, ..] = file.fill_buf()? {
        hash.update(block);
        let length = block.len();
        file.consume(length);
    }
    Ok(hex::encode(hash.finalize()))
}
