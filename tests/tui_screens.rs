//! What the screens show, drawn from simulated runs with no terminal.

mod support;

use std::cell::RefCell;
use std::sync::LazyLock;
use std::time::Duration;

use crossterm::event::KeyCode;
use herdsim::engine::live::{LiveState, TrialStage, VariantSnapshot};
use herdsim::metrics::{Engine, Generator, Run, RunInfo, Series, VariantRun};
use herdsim::tui::ManualEvent;
use herdsim::tui::{CloseReason, Screen, Theme};
use herdsim::units::Nanos;
use proptest::prelude::*;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;

const HERD: &str = r#"
duration = "29s"

[clients.app]
count = 1500
arrival = "once"
start = "1s"
within = "200ms"
timeout = "250ms"
retry = { max_attempts = 6, on_hint = "exact" }

[clients.api]
arrival = "constant"
rate = "50/s"

[backend]
count = 50
workers = 1
queue = 2
service = "100ms"
retry_after = "5s"

[events.deploy]
at = "9s"
for = "10s"
set.backend.down = 10

[variants.fixed]

[variants.jittered]
backend.retry_after = "5s..11s"

[variants.budget]
clients.app.budget = { kind = "bucket", capacity = 400, refill = 0.1 }
"#;

/// One bin of 900 calls in a quiet minute.
const SPIKE: &str = r#"
duration = "60s"

[clients.spike]
count = 900
arrival = "once"
start = "31.4s"
within = "50ms"

[clients.steady]
arrival = "constant"
rate = "10/s"
"#;

const VIEWS: [(&str, &str); 9] = [
    ("waves", "1"),
    ("outcomes", "1s"),
    ("overlay", "o"),
    ("latency", "2"),
    ("heat", "2s"),
    ("fleet", "3"),
    ("clients", "4"),
    ("compare", "5"),
    ("help", "?"),
];

static HERD_RUN: LazyLock<Run> = LazyLock::new(|| simulated(HERD));

fn simulated(text: &str) -> Run {
    let variants = support::variants(text, &[]).into_iter().map(|variant| {
        let mut run = variant.empty_run();
        run.add(support::simulate(&variant, 1));
        run
    });
    let info = RunInfo {
        program_version: String::new(),
        engine: Engine::Sim,
        scenario: "test".into(),
        title: "A test".into(),
        target: None,
        upstream: None,
        started: None,
        complete: true,
        unsaved: None,
        notes: Vec::new(),
        author_notes: Vec::new(),
        observed: Vec::new(),
        missed: Vec::new(),
        warnings: Vec::new(),
    };
    Run { info, variants: variants.collect() }
}

/// A saved run at its end, without the cursor that it opens with.
fn saved(run: &Run) -> Screen {
    let mut screen = Screen::saved(run.clone(), None, Theme::default());
    press(&mut screen, "0");
    screen
}

/// The state of a live run of the herd after so many bins.
fn live(bins: usize) -> LiveState {
    let mut run = HERD_RUN.clone();
    (run.info.engine, run.info.complete) = (Engine::Live, false);
    let cut = |variant: &mut VariantRun| {
        let now = variant.plan.bin.times(bins as u64);
        let Series { clients, server, client_frames, fleet_frames, .. } = &mut variant.series;
        clients.truncate(bins);
        server.truncate(bins);
        client_frames.retain(|frame| frame.at <= now);
        fleet_frames.retain(|frame| frame.at <= now);
        variant.trials[0].generator = Some(Generator {
            lateness_p99_ms: 1.5,
            connections_open: 100,
            descriptor_limit: 20_000,
            ..Generator::default()
        });
        VariantSnapshot {
            stage: TrialStage::Running,
            clients: client_frames.last().cloned().unwrap_or_default(),
            fleet: fleet_frames.last().cloned().unwrap_or_default(),
        }
    };
    let snapshots = run.variants.iter_mut().map(cut).collect();
    LiveState { run, snapshots, round: (1, 1), saved: None, over: false }
}

fn key(letter: char) -> KeyCode {
    match letter {
        '←' => KeyCode::Left,
        '→' => KeyCode::Right,
        '↑' => KeyCode::Up,
        '↓' => KeyCode::Down,
        '⇱' => KeyCode::Home,
        '⇲' => KeyCode::End,
        '\t' => KeyCode::Tab,
        '\n' => KeyCode::Enter,
        other => KeyCode::Char(other),
    }
}

fn press(screen: &mut Screen, keys: &str) -> Option<CloseReason> {
    keys.chars().find_map(|letter| screen.press(key(letter).into(), &mut |_| Ok("done".into())))
}

fn cells(screen: &mut Screen, width: u16, height: u16) -> Buffer {
    let mut cells = Buffer::empty(Rect::new(0, 0, width, height));
    screen.draw(&mut cells);
    cells
}

fn text(screen: &mut Screen, width: u16, height: u16) -> String {
    let cells = cells(screen, width, height);
    let line = |row: &[ratatui::buffer::Cell]| {
        format!("{}\n", row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end())
    };
    cells.content.chunks(width.into()).map(line).collect()
}

/// The screen at 80x24 after some keys, with a frame between each as on a terminal.
fn after(screen: &mut Screen, keys: &str) -> String {
    let mut shown = text(screen, 80, 24);
    for letter in keys.chars() {
        assert_eq!(press(screen, &letter.to_string()), None);
        shown = text(screen, 80, 24);
    }
    shown
}

#[track_caller]
fn assert_shows(screen: &str, words: &str) {
    let spaced = screen.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(spaced.contains(words), "no `{words}` in\n{screen}");
}

#[test]
fn each_view_at_two_sizes() {
    for (name, keys) in VIEWS {
        for (width, height) in [(80, 24), (200, 50)] {
            // Mid-run, where there is most to see. Only a whole run has a verdict.
            let mut screen = Screen::saved(HERD_RUN.clone(), Some(1.0), Theme::default());
            screen.advance(Duration::from_millis(if name == "compare" { 29_000 } else { 11_400 }));
            press(&mut screen, keys);
            insta::assert_snapshot!(
                format!("{name}-{width}x{height}"),
                text(&mut screen, width, height)
            );
        }
    }
}

#[test]
fn a_live_run_in_ascii() {
    let mut screen = Screen::live(&live(134), Theme { ascii: true, monochrome: true });
    insta::assert_snapshot!(text(&mut screen, 80, 24));
}

#[test]
fn a_spike_of_one_bin_keeps_its_height_at_every_width() {
    let mut screen = saved(&simulated(SPIKE));
    for width in 30..220 {
        let shown = text(&mut screen, width, 24);
        let top =
            shown.lines().find(|line| line.starts_with(" 10k")).expect("9,010/s sets the scale");
        let second = shown.lines().skip_while(|line| *line != top).nth(2).unwrap();
        assert_eq!(second.matches('⣿').count(), 1, "{shown}");
    }
}

#[test]
fn the_cursor_reads_out_the_bins_under_it() {
    let mut screen = saved(&simulated(SPIKE));
    let mut readings = (0..60).map(|_| after(&mut screen, "←"));
    let spike = readings.find(|shown| shown.contains("peak 9,010/s")).unwrap();
    assert_shows(&spike, "30.8s–31.9s");
    assert_shows(&spike, "911 first 0 retries");

    after(&mut screen, "++++→→→→→");
    let mut readings = (0..12).map(|_| after(&mut screen, "←"));
    assert_shows(&readings.find(|shown| shown.contains("901 first")).unwrap(), "31.4s–31.5s");
}

#[test]
fn a_saved_run_opens_at_its_worst_moment() {
    let outage = "events.outage = { at = '31s', for = '1s', set.backend.down = 1 }";
    let opened =
        |text: &str| after(&mut Screen::saved(simulated(text), None, Theme::default()), "");
    assert_shows(&opened(&format!("{outage}{SPIKE}")), "30.8s–31.9s");
    // With no trouble it opens on the totals, and under no name that the user did not choose.
    let untroubled = opened(SPIKE);
    assert_shows(&untroubled, "1,500 succeeded");
    assert!(!untroubled.contains("base"), "{untroubled}");
}

#[test]
fn the_totals_at_the_end_are_the_trials() {
    let shown = after(&mut saved(&HERD_RUN), "");
    for variant in &HERD_RUN.variants {
        let (tally, grouped) = (variant.trials[0].clients.all.tally, herdsim::units::text::grouped);
        assert_shows(&shown, &format!("{} {} succeeded", variant.name, grouped(tally.succeeded)));
        let amplification = tally.attempts as f64 / tally.calls as f64;
        assert_shows(&shown, &format!("{} gave up {amplification:.2}x", grouped(tally.gave_up)));
    }
}

#[test]
fn the_next_wave_is_drawn_where_it_then_arrives() {
    let columns = |bins: usize, glyph: char| -> Vec<usize> {
        let shown = after(&mut Screen::live(&live(bins), Theme::default()), "f");
        let row = shown.lines().nth(16).unwrap();
        row.chars().take(63).enumerate().filter(|cell| cell.1 == glyph).map(|cell| cell.0).collect()
    };
    let foretold = columns(40, '⡇');
    assert!(!foretold.is_empty() && columns(40, '█').is_empty());
    assert_eq!(columns(80, '█'), foretold);
}

#[test]
fn following_a_live_state_shows_what_opening_it_would() {
    let mut screen = Screen::live(&live(0), Theme::default());
    // The last is a new seed, which starts again.
    for (bins, round) in [(3, 1), (70, 1), (71, 1), (200, 1), (210, 2), (20, 3)] {
        let mut live = LiveState { round: (round, 3), ..live(bins) };
        live.run.variants.rotate_left(round as usize - 1);
        screen.follow(&live);
        assert_eq!(after(&mut screen, ""), after(&mut Screen::live(&live, Theme::default()), ""));
    }
}

#[test]
fn a_pause_holds_the_picture_but_not_the_generators_health() {
    let mut screen = Screen::live(&live(50), Theme::default());
    assert_shows(&after(&mut screen, " "), "lateness p99 1.50 ms files 600/20k");
    let mut later = live(120);
    later.run.variants[1].trials[0].generator.as_mut().unwrap().lateness_p99_ms = 80.0;
    screen.follow(&later);
    for view in ["2", "3", "4", "5", "1"] {
        let shown = after(&mut screen, view);
        assert_shows(&shown, "paused 5.0s");
        assert_shows(&shown, "NOT VALID lateness p99 80.0 ms");
    }
    press(&mut screen, " ");
    screen.follow(&later);
    assert_shows(&after(&mut screen, ""), "live 12.0s");
}

#[test]
fn playback_keeps_its_speed_and_stops_at_the_end() {
    let mut screen = saved(&HERD_RUN);
    let whole = after(&mut screen, "");
    press(&mut screen, " ]]");
    screen.advance(Duration::from_secs(2));
    assert_shows(&after(&mut screen, ""), "▶ 4x 8.0s");
    press(&mut screen, " ");
    screen.advance(Duration::from_secs(2));
    assert_shows(&after(&mut screen, ""), "‖ 4x 8.0s");
    screen.advance(Duration::from_secs(2));
    assert!(!screen.is_stale());
    press(&mut screen, " [[");
    screen.advance(Duration::from_secs(60));
    assert_eq!(after(&mut screen, ""), whole);
}

#[test]
fn manual_events_reach_only_a_live_run_and_their_answers_show() {
    let made = RefCell::new(Vec::new());
    let mut on_event = |event| {
        made.borrow_mut().push(event);
        Err("no \x1b[31mhint".into())
    };
    for mut screen in [saved(&HERD_RUN), Screen::live(&live(10), Theme::default())] {
        "KRSBDJ".chars().for_each(|letter| _ = screen.press(key(letter).into(), &mut on_event));
        let expected =
            if made.borrow().is_empty() { "only a live run" } else { "no \u{fffd}[31mhint" };
        assert_shows(&after(&mut screen, ""), expected);
        screen.advance(Duration::from_secs(10));
        assert_shows(&after(&mut screen, ""), "? help");
    }
    use ManualEvent::*;
    assert_eq!(made.take(), [Kill, Revive, ToggleStall, Burst, DropConnections, ToggleJitter]);
}

#[test]
fn an_ended_run_stays_for_a_key_and_can_be_explored_first() {
    let ended = || {
        let mut screen = Screen::live(&live(10), Theme::default());
        assert_eq!(press(&mut screen, "x\n"), None);
        screen.follow(&LiveState { saved: Some("results/a".into()), over: true, ..live(290) });
        screen
    };
    assert_shows(&after(&mut ended(), ""), "Saved results/a");
    for key in ["x", " ", "\n"] {
        assert_eq!(press(&mut ended(), key), Some(CloseReason::Quit));
    }
    let mut screen = ended();
    assert_shows(&after(&mut screen, "\tx "), "▶ 1x");
    assert_eq!(press(&mut screen, "\n"), Some(CloseReason::Quit));
}

#[test]
fn a_server_shows_no_calls_and_a_target_no_fleet() {
    let mut served = live(100);
    served.run.info.engine = Engine::Serve;
    let mut screen = Screen::live(&served, Theme::default());
    for keys in ["1", "←", "o", "4"] {
        let shown = after(&mut screen, keys);
        assert!(
            ["retr", "amplification", "gave up", "first"].iter().all(|word| !shown.contains(word)),
            "{shown}"
        );
    }
    let mut aimed = live(100);
    aimed.run.info.target = Some("http://127.0.0.1:1/".into());
    assert_shows(&after(&mut Screen::live(&aimed, Theme::default()), "3"), "cannot be seen");
}

#[test]
fn the_plain_theme_has_no_colour_and_every_glyph_has_an_ascii_form() {
    let plain = Theme { ascii: true, monochrome: true };
    for (name, keys) in VIEWS {
        let mut screen = match name {
            "compare" => Screen::saved(HERD_RUN.clone(), None, plain),
            _ => Screen::live(&live(114), plain),
        };
        press(&mut screen, &format!("←{keys}"));
        let cells = cells(&mut screen, 200, 50).content;
        assert!(
            cells.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)),
            "{name}"
        );
        assert!(cells.iter().all(|cell| cell.symbol().is_ascii()), "{name}");
        assert_eq!(cells.iter().filter(|cell| cell.symbol() == "?").count(), 1, "{name}");
    }
}

fn with_variants(count: usize) -> Run {
    let copies = HERD_RUN.variants.iter().cycle().zip(1..=count);
    let named = |(variant, number): (&VariantRun, _)| VariantRun {
        name: format!("v{number}v"),
        ..variant.clone()
    };
    Run { variants: copies.map(named).collect(), ..HERD_RUN.clone() }
}

#[test]
fn one_to_eight_variants_fit_80x24_and_more_scroll() {
    for count in 1..=8 {
        let mut screen = saved(&with_variants(count));
        for view in ["1", "2", "3", "4", "5", "o"] {
            let shown = after(&mut screen, view);
            // A long verdict can push Compare's last rows below the fold.
            let seen = if view == "5" { 1 } else { count };
            (1..=seen).for_each(|number| assert_shows(&shown, &format!("v{number}v")));
        }
    }
    let shown = after(&mut saved(&with_variants(14)), "↓↑");
    assert_shows(&shown, "10 of 14");
    assert_shows(&shown, "v14v");
}

#[test]
fn every_small_size_draws() {
    let mut run = with_variants(3);
    run.variants[0].name = "群れ".repeat(40);
    // As a run that was killed leaves them.
    run.variants[1].trials.clear();
    run.variants[1].series.client_frames.clear();
    run.variants[2].series = Series::default();
    run.variants[2].plan.duration = Nanos::from_secs(3);
    for (_, keys) in VIEWS {
        let mut screen = saved(&run);
        press(&mut screen, &format!("←{keys}"));
        for (width, height) in
            (1..=82).flat_map(|width| (1..=25).map(move |height| (width, height)))
        {
            let cells = cells(&mut screen, width, height);
            assert_ne!(cells, Buffer::empty(cells.area));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_keys_at_any_sizes_draw(
        variants in 1usize..=8,
        live_bins in prop::option::of(0usize..290),
        steps in prop::collection::vec(("[1-5\tfsomya0 ←→↑↓⇱⇲<>+\\-\\[\\]K?]", 1u16..260, 1u16..80), 40),
    ) {
        let mut screen = match live_bins {
            Some(bins) => Screen::live(&live(bins), Theme::default()),
            None => saved(&with_variants(variants)),
        };
        for (key, width, height) in steps {
            prop_assert_eq!(press(&mut screen, &key), None);
            screen.advance(Duration::from_millis(700));
            cells(&mut screen, width, height);
        }
    }
}

#[test]
fn services_show_who_is_busy_who_waits_and_where_the_queue_stands() {
    // The database takes 40 of the 100 requests a second, and all ten threads wait for it.
    let run = simulated(
        r#"duration = "10s"
        clients.app = { arrival = "constant", rate = "100/s" }
        backend = { workers = 10, uses.db = {} }
        services.db = { workers = 4, service = "100ms" }"#,
    );
    let lines = |keys: &str, width, height| -> Vec<String> {
        let (mut screen, mut cells) = (saved(&run), Buffer::empty(Rect::new(0, 0, width, height)));
        keys.chars().for_each(|it| _ = screen.press(key(it).into(), &mut |_| Ok(String::new())));
        screen.draw(&mut cells);
        let rows = cells.content.chunks(width.into());
        rows.map(|row| row.iter().map(|cell| cell.symbol()).collect()).collect()
    };
    for (width, height) in [(80, 24), (200, 50)] {
        let lines = lines("6", width, height);
        let figures = |name: &str| {
            let line = lines.iter().find(|line| line.starts_with(&format!(" {name} "))).unwrap();
            Vec::from_iter(line.split_whitespace().skip(1).take(3))
        };
        assert!(lines[0].contains("1 Waves") && lines[0].contains("6 Services"));
        assert_eq!(figures("db"), ["100%", "0%", "6"]);
        let backend = figures("backend");
        assert_eq!(backend[..2], ["0%", "100%"]);
        assert!((550..580).contains(&backend[2].parse::<u32>().unwrap()), "{backend:?}");
    }
    for (width, height) in [(30, 7), (31, 9), (45, 8), (60, 12), (300, 7), (30, 90)] {
        ["6", "6s", "6f←y", "6⇱"].iter().for_each(|keys| _ = lines(keys, width, height));
    }
}

#[test]
fn the_fleet_shows_its_instances_and_its_limit_as_they_move() {
    let run = simulated(
        "duration = '10s'\nclients.a = { arrival = 'constant', rate = '100/s' }
         limits.a = { kind = 'adaptive', algorithm = 'aimd', min = 7, max = 7 }
         backend = { workers = 2, service = '20ms', autoscale = { max = 3, target = '10%', every = '1s', metric_age = '0s', start_delay = '0s' } }",
    );
    let screen = after(&mut saved(&run), "3");
    for words in ["mean instances up", "mean adaptive limit", "3 up", "7 limit"] {
        assert_shows(&screen, words);
    }
    assert!(!after(&mut saved(&HERD_RUN), "3").contains("instances up"));
}

#[test]
fn connected_clients_show_with_their_time_offline_and_their_instances() {
    let run = simulated(
        "duration = '10s'\nclients.a = { arrival = 'connected', count = 100, reconnect = '2s' }
         backend = { count = 2, max_connections = 60 }\nevents.e = { at = '1s', set.backend.down = 1 }",
    );
    for (keys, all) in [
        ("1", ["60 connected", "40 stranded", "3.80 s offline each"]),
        ("3", ["0-60 connections each", "60 connected", "1 up"]),
        ("4", ["mean clients connected", "60 connected", "40 stranded"]),
    ] {
        let screen = after(&mut saved(&run), keys);
        all.iter().for_each(|words| assert_shows(&screen, words));
    }
}
