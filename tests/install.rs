//! What `cargo install` gives runs the main job on its own.

use std::path::Path;
use std::process::Command;

fn cargo(args: &[&str]) {
    // Unoptimised and in one shared folder, since this is about what the crate contains.
    let status = Command::new(env!("CARGO"))
        .args(args)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("install"))
        .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
        .status();
    assert!(status.unwrap().success(), "cargo {args:?}");
}

#[test]
#[ignore = "needs git"]
fn a_git_url_is_enough_to_name_the_package() {
    let home = tempfile::tempdir().unwrap();
    let url = concat!("file://", env!("CARGO_MANIFEST_DIR"));
    // Cargo picks the package, and then stops for lack of its dependencies: no network, no build.
    let no_registry = "source.crates-io.replace-with = 'none'\nsource.none.directory = 'none'";
    std::fs::write(home.path().join("config.toml"), no_registry).unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["install", "--git", url, "--color", "never"])
        .current_dir(&home)
        .env("CARGO_HOME", home.path())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(said.contains("Installing herdsim v"), "{said}");
}

#[test]
#[ignore = "needs git"]
fn the_package_has_every_file_that_the_build_reads() {
    let lines = |program: &str, args: &str| {
        let mut command = Command::new(program);
        let output = command.args(args.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR")).output();
        Vec::from_iter(String::from_utf8(output.unwrap().stdout).unwrap().lines().map(String::from))
    };
    let packaged = lines(env!("CARGO"), "package --list --locked --allow-dirty");
    let mut needed = lines("git", "ls-files src scenarios presets askama.toml Cargo.lock");
    assert!(needed.contains(&"src/main.rs".into()));
    needed.retain(|file| !packaged.contains(file));
    assert_eq!(needed, [""; 0]);
}

#[test]
#[ignore = "builds the crate once more"]
fn the_packaged_crate_runs_the_main_job_from_an_empty_folder() {
    let [unpacked, root, empty] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let name = concat!("herdsim-", env!("CARGO_PKG_VERSION"));
    cargo(&["package", "--locked", "--allow-dirty", "--no-verify"]);
    let archive = format!("{}/install/package/{name}.crate", env!("CARGO_TARGET_TMPDIR"));
    let untarred = Command::new("tar").args(["xzf", &archive]).current_dir(&unpacked).status();
    assert!(untarred.unwrap().success());

    let path = unpacked.path().join(name);
    let (from, to) = (path.to_str().unwrap(), root.path().to_str().unwrap());
    cargo(&["install", "--locked", "--debug", "--path", from, "--root", to]);
    let args = "run fixed-vs-jittered --set duration=2s --set clients.app.count=200 --out out";
    let mut herdsim = Command::new(root.path().join("bin/herdsim"));
    let output = herdsim.args(args.split(' ')).current_dir(&empty).output().unwrap();
    // An unoptimised build may well be late.
    assert!(matches!(output.status.code(), Some(0 | 3)), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("jittered"));
    assert!(empty.path().join("out/report.html").exists());
}
