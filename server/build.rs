//! Builds the wasm and embeds it with the stylesheet, so that `cargo build` gives the whole product.

use std::{
    env,
    fmt::Write as _,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::Write as _,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};

const WASM_TARGET: &str = "wasm32-unknown-unknown";

fn main() -> Result<()> {
    let (root, out) = (
        PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join(".."),
        PathBuf::from(env::var("OUT_DIR")?),
    );
    for input in ["app", "crates/model/src", "style", "public", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    println!("cargo::rerun-if-env-changed=MUSTER_SKIP_WASM");

    let mut assets = files_in(&root.join("public"))?;
    assets.push((
        "muster.css".into(),
        files_in(&root.join("style"))?.into_iter().flat_map(|(_, sheet)| sheet).collect(),
    ));
    if env::var_os("MUSTER_SKIP_WASM").is_none() {
        if has_wasm_target()? {
            assets.extend(build_wasm(&root, &out)?);
        } else {
            println!(
                "cargo::warning=pages will not update live: run `rustup target add {WASM_TARGET}` and build again"
            );
        }
    }
    embed(&assets, &out)
}

/// Names and contents, by name.
fn files_in(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            files.push((entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?));
        }
    }
    files.sort();
    Ok(files)
}

fn has_wasm_target() -> Result<bool> {
    let printed = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", WASM_TARGET])
        .output()?;
    let folder = PathBuf::from(String::from_utf8(printed.stdout)?.trim());
    // While it is missing, this has Cargo look again at each build.
    println!("cargo::rerun-if-changed={}", folder.display());
    Ok(folder.is_dir())
}

fn build_wasm(root: &Path, out: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let profile = "wasm";
    // A folder of its own, because the outer build holds the lock on the usual one.
    let target_dir =
        out.ancestors().nth(4).context("OUT_DIR is not inside a target folder")?.join("web");
    // Both halves must agree on this flag, or hydration fails.
    let flags = if env::var_os("CARGO_CFG_ERASE_COMPONENTS").is_some() {
        "--cfg\x1ferase_components"
    } else {
        ""
    };
    let status = Command::new(env::var("CARGO")?)
        .args([
            "build",
            "--locked",
            "--package",
            "muster-hydrate",
            "--target",
            WASM_TARGET,
            "--profile",
            profile,
            "--target-dir",
        ])
        .arg(&target_dir)
        .current_dir(root)
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    ensure!(status.success(), "the wasm did not build");
    let bound = out.join("wasm");
    wasm_bindgen_cli_support::Bindgen::new()
        .input_path(target_dir.join(WASM_TARGET).join(profile).join("muster_hydrate.wasm"))
        .out_name("muster")
        .web(true)?
        .typescript(false)
        .omit_default_module_path(false)
        .generate(&bound)?;
    files_in(&bound)
}

fn embed(assets: &[(String, Vec<u8>)], out: &Path) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    assets.hash(&mut hasher);
    let mut code = format!(
        "pub const PREFIX: &str = \"/assets/{:016x}\";\nconst FILES: &[(&str, &[u8], &[u8])] = &[\n",
        hasher.finish()
    );
    for (name, content) in assets {
        let (plain, gzipped) = (out.join(name), out.join(format!("{name}.gz")));
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(content)?;
        fs::write(&plain, content)?;
        fs::write(&gzipped, encoder.finish()?)?;
        writeln!(code, "({name:?}, include_bytes!({plain:?}), include_bytes!({gzipped:?})),")?;
    }
    Ok(fs::write(out.join("assets.rs"), code + "];\n")?)
}
