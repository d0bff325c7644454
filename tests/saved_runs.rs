//! What users stored with a release opens whole in every later one. Never regenerate these files.

mod support;

use herdsim::metrics::{Column, Metric, Run, Scope};
use herdsim::results;
use support::{data, herdsim, simulate, variants};

/// Ten calls at once meet a quota of four a second, and retry once after two seconds.
fn assert_whole(run: &Run) {
    assert!(run.info.complete && run.info.title == "Format 1");
    for (variant, name, attempts, succeeded) in
        [(&run.variants[0], "retries", 16, 8), (&run.variants[1], "=none", 10, 4)]
    {
        assert_eq!(
            (variant.name.as_str(), variant.trials.len(), variant.plan.marks.len()),
            (name, 2, 1)
        );
        let (trial, series) = (&variant.trials[1], &variant.series);
        assert_eq!(
            (trial.clients.all.tally.attempts, trial.clients.all.tally.succeeded),
            (attempts, succeeded)
        );
        assert_eq!(trial.server.as_ref().unwrap().limits[0].refused, attempts - succeeded);
        assert_eq!(
            series.clients.iter().map(|bin| bin.tally.attempts).collect::<Vec<_>>(),
            [10, 0, 0, 0, attempts - 10, 0, 0, 0]
        );
        assert_eq!(
            series.server.iter().map(|bin| bin.backends_up).collect::<Vec<_>>(),
            [2, 2, 1, 1, 1, 1, 1, 1]
        );
        assert_eq!(
            series
                .clients
                .iter()
                .flat_map(|bin| &bin.bands)
                .map(|band| u64::from(band.1))
                .sum::<u64>(),
            succeeded
        );
        assert_eq!((series.client_frames.len(), series.fleet_frames.len()), (8, 8));
        assert_eq!(
            (variant.latency.calls.count(), variant.latency.calls.quantile_ms(0.1)),
            (2 * succeeded, Some(100.0))
        );
    }
}

#[test]
fn a_run_of_format_1_opens_whole() {
    for engine in ["sim", "live"] {
        let folder = data("format-1").join(engine);
        herdsim(&data("")).arg("compare").arg(&folder).assert().success();
        let run = results::open(&folder).unwrap();
        match engine {
            "sim" => assert_whole(&run),
            _ => assert_eq!(
                run.variants[0].trials[0].generator.as_ref().unwrap().connections_opened,
                10
            ),
        }
    }
}

#[test]
fn a_scenario_of_format_1_still_means_the_same() {
    let all = variants(&std::fs::read_to_string(data("format-1/scenario.toml")).unwrap(), &[]);
    assert_eq!(
        all.iter()
            .map(|variant| simulate(variant, 1).trial.clients.all.tally.succeeded)
            .collect::<Vec<_>>(),
        [8, 4]
    );
}

#[test]
fn a_new_run_reads_back_whole_and_a_later_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    herdsim(folder.path())
        .arg("sim")
        .arg(data("format-1/scenario.toml"))
        .args(["--seeds", "2", "--out", "out"])
        .assert()
        .success();
    let out = folder.path().join("out");
    assert_whole(&results::open(&out).unwrap());
    let text = std::fs::read_to_string(out.join("run.json")).unwrap();
    std::fs::write(
        out.join("run.json"),
        text.replace("\"format_version\": 3", "\"format_version\": 999"),
    )
    .unwrap();
    assert!(results::open(&out).unwrap_err().to_string().contains("Upgrade herdsim"));
}

#[test]
fn a_run_of_format_2_opens_whole() {
    assert_opens_whole("format-2");
}

#[test]
fn a_run_of_format_3_opens_whole() {
    assert_opens_whole("format-3");
}

fn assert_opens_whole(format: &str) {
    assert_whole(&results::open(&data(format).join("sim")).unwrap());
    // 40 and 20 calls, each of which uses the database twice.
    let run = results::open(&data(format).join("graph")).unwrap();
    let (variant, visibility) = (&run.variants[0], run.visibility());
    let read = |scope: Scope, metric: Metric| {
        Column { scope, metric }.read(visibility, &variant.plan, &variant.trials[0]).number()
    };
    assert_eq!(read(Scope::Group("app".into()), Metric::Succeeded), Some(40.0));
    assert_eq!(read(Scope::Request("write".into()), Metric::Succeeded), Some(20.0));
    assert_eq!(read(Scope::Service("db".into()), Metric::ServiceReceived), Some(120.0));
    assert_eq!(read(Scope::Run, Metric::Recovered), Some(1.0));
    assert_eq!((variant.series.services.len(), variant.trials[0].seed), (8, 1));
}
