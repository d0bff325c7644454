//! A few of the scenarios that `benches/check_findings.py` draws by the thousand.

use std::process::Command;

#[test]
#[ignore = "needs Python"]
fn generated_scenarios_get_only_true_findings_and_forged_ones_are_caught() {
    let folder = tempfile::tempdir().unwrap();
    let done = Command::new(std::env::var_os("HERDSIM_PYTHON").unwrap_or("python3".into()))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/check_findings.py"))
        .args(["--herdsim", env!("CARGO_BIN_EXE_herdsim"), "--seed=6", "--count=24", "--tamper"])
        .args(["--rewrites=1", "--out"])
        .arg(folder.path())
        .output()
        .unwrap();
    let [stdout, stderr] = [&done.stdout, &done.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(done.status.success(), "{stdout}{stderr}");
}
