//! The Prometheus endpoint, against Debian's prometheus and promtool, and against bad clients.

mod support;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;
use support::tracy::free_port;
use support::{DEADLINE, Running, process, run, spawn, wait_for};

const SCRAPE: &[u8] = b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n";

fn case(name: &str, setting: impl ToString) -> Command {
    let mut command = support::case("metrics/served.c", name);
    command.env("ACCMON_METRICS", setting.to_string());
    command
}

fn spawn_until(command: &mut Command, place: &str) -> Running {
    let mut program = spawn(command);
    program.wait_at(place);
    program
}

fn workload(setting: impl ToString, scale: u32) -> Running {
    spawn_until(case("workload", setting).arg(scale.to_string()), "filled")
}

fn tool(name: &str) -> Command {
    let unpacked = support::tools_dir().join("prometheus/bin").join(name);
    Command::new(if unpacked.exists() {
        unpacked
    } else {
        name.into()
    })
}

fn connect(port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(DEADLINE))?;
    stream.set_write_timeout(Some(DEADLINE))?;
    Ok(stream)
}

fn exchange(port: u16, request: &[u8]) -> io::Result<String> {
    exchange_within(DEADLINE, port, request)
}

fn exchange_within(patience: Duration, port: u16, request: &[u8]) -> io::Result<String> {
    let mut stream = connect(port)?;
    stream.set_read_timeout(Some(patience))?;
    stream.write_all(request)?;
    io::read_to_string(stream)
}

fn scrape(port: u16) -> String {
    let response = exchange(port, SCRAPE).unwrap();
    let (head, page) = response.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 200 "), "{head}");
    assert!(
        head.contains(&format!("Content-Length: {}\r", page.len())),
        "{head}"
    );
    page.to_owned()
}

#[track_caller]
fn value(page: &str, series: &str) -> i64 {
    let line = page
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    line.unwrap_or_else(|| panic!("no {series} in:\n{page}"))
        .parse()
        .unwrap()
}

#[test]
fn the_page_has_the_counters_pools_devices_and_anomalies_as_they_are_now() {
    let port = free_port();
    let mut program = workload(port, 1);
    let page = scrape(port);
    for (series, expected) in [
        ("allocated_local_bytes_total", 11),
        ("allocated_remote_bytes_total", 137),
        ("copied_to_remote_bytes_total", 13),
        ("copied_from_remote_bytes_total", 35),
        ("evicted_from_remote_bytes_total", 30),
        ("remote_gcs_total", 2),
        ("evictions_total", 1),
        (r#"anomalies_total{kind="unmatched_frees"}"#, 3),
        (r#"anomalies_total{kind="double_allocs"}"#, 0),
        (r#"pool_live_bytes{pool="local"}"#, 11),
        (r#"pool_live_bytes{pool="gpu0"}"#, 100),
        (r#"pool_live_blocks{pool="gpu0"}"#, 1),
        (r#"pool_peak_bytes{pool="gpu0"}"#, 130),
        (r#"pool_allocated_bytes_total{pool="gpu0"}"#, 130),
        (r#"pool_evictions_total{pool="gpu0"}"#, 1),
        (r#"pool_evicted_bytes_total{pool="gpu0"}"#, 30),
        (r#"device_memory_bytes{device="gpu0",state="in_use"}"#, 100),
        (r#"device_memory_bytes{device="gpu0",state="cached"}"#, 20),
        (
            r#"device_memory_bytes{device="gpu0",state="unaccounted"}"#,
            380,
        ),
    ] {
        assert_eq!(
            value(&page, &format!("accmon_{series}")),
            expected,
            "{series}"
        );
    }
    assert_eq!(page.matches("unaccounted").count(), 1, "unknown is not 0");

    program.resume();
    program.wait_at("freed");
    let page = scrape(port);
    assert_eq!(value(&page, r#"accmon_pool_live_bytes{pool="gpu0"}"#), 0);
    assert_eq!(value(&page, "accmon_remote_gcs_total"), 77);
    program.finish().ok();
}

#[test]
fn promtool_accepts_every_metric_and_the_manual_lists_it() {
    let port = free_port();
    let _program = workload(port, 1);
    let manual = include_str!("../docs/metrics.md");
    for page in [&scrape(port), include_str!("fixtures/metrics-gpu.txt")] {
        let mut check = spawn(tool("promtool").args(["check", "metrics"]));
        check
            .child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(page.as_bytes())
            .unwrap();
        check.finish().ok();
        for line in page.lines().filter(|line| line.starts_with("# TYPE")) {
            let name = line.split(' ').nth(2).unwrap();
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}

#[test]
fn prometheus_scrapes_two_processes() {
    let (first, second, web) = (free_port(), free_port(), free_port());
    let _programs = (workload(first, 1), workload(second, 1000));
    let directory = tempfile::tempdir().unwrap();
    let configuration = format!(
        "scrape_configs: [{{job_name: fleet, scrape_interval: 2s, \
         static_configs: [{{targets: ['127.0.0.1:{first}', '127.0.0.1:{second}']}}]}}]"
    );
    std::fs::write(directory.path().join("prometheus.yml"), configuration).unwrap();
    let mut prometheus = spawn(tool("prometheus").current_dir(&directory).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address=127.0.0.1:{web}"),
    ]));

    let query = || -> Option<BTreeMap<(String, String), String>> {
        let request = b"GET /api/v1/query?query=accmon_pool_live_bytes HTTP/1.0\r\n\r\n";
        let response = exchange(web, request).ok()?;
        let answer: Value = serde_json::from_str(response.split_once("\r\n\r\n")?.1).ok()?;
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let entry = |series: &Value| {
            let labels = &series["metric"];
            (
                (text(&labels["instance"]), text(&labels["pool"])),
                text(&series["value"][1]),
            )
        };
        Some(
            answer["data"]["result"]
                .as_array()?
                .iter()
                .map(entry)
                .collect(),
        )
    };
    let mut live = BTreeMap::new();
    wait_for("five pools of each process", || {
        assert!(
            prometheus.child.try_wait().unwrap().is_none(),
            "{}",
            prometheus.stderr()
        );
        live = query().unwrap_or_default();
        live.len() == 10
    });
    let live = |port, pool: &str| &live[&(format!("127.0.0.1:{port}"), pool.to_owned())];
    assert_eq!(live(first, "gpu0"), "100");
    assert_eq!(live(second, "gpu0"), "100000");
    assert_eq!(live(second, "a\"} 1\n\\b\\xff"), "7000");
}

#[test]
fn it_listens_on_loopback_alone_and_only_when_asked() {
    for off in ["", "0", "Off"] {
        let program = workload(off, 1);
        assert_eq!(process::status_number(program.child.id(), "Threads"), 1);
        assert!(process::sockets(program.child.id()).is_empty());
        assert_eq!(program.finish().ok().stderr, "");
    }
    let port = free_port();
    let program = workload(format!(" \"{port}\"\r"), 1);
    assert_eq!(
        process::listening(program.child.id()),
        [(Ipv4Addr::LOCALHOST, port).into()]
    );
}

#[test]
fn port_0_picks_a_port_and_says_which() {
    let program = workload("127.0.0.1:0", 1);
    let address = process::listening(program.child.id())[0];
    assert!(
        program
            .stderr()
            .contains(&format!("http://{address}/metrics\n"))
    );
    assert_eq!(value(&scrape(address.port()), "accmon_evictions_total"), 1);
}

#[test]
fn a_busy_port_or_a_bad_value_gets_one_line_and_the_program_runs_on() {
    let port = free_port();
    let _occupant = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
    for (setting, cause) in [
        (port.to_string(), "in use"),
        ("99999".into(), "expected PORT"),
    ] {
        let stderr = run(case("workload", setting).arg("1")).ok().stderr;
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
        assert!(
            stderr.contains("ACCMON_METRICS") && stderr.contains(cause),
            "{stderr}"
        );
    }
}

#[test]
fn bad_requests_are_refused_by_name() {
    let port = free_port();
    let _program = workload(port, 1);
    let long = format!("GET /metrics HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(9000));
    for (request, status) in [
        (&b"GET / HTTP/1.1\r\n\r\n"[..], "404"),
        (
            b"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi",
            "405",
        ),
        (b"\x16\x03\x01\xff\x00\n", "400"),
        (b"GET /metrics\r\n", "400"),
        (long.as_bytes(), "431"),
        (b"GET /metrics?debug=1 HTTP/1.0\n\n", "200"),
    ] {
        let response = exchange(port, request).unwrap();
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status} ")),
            "{response}"
        );
    }
    let head = exchange(port, b"HEAD /metrics HTTP/1.1\r\n\r\n").unwrap();
    assert!(
        head.contains(" 200 ") && head.ends_with("\r\n\r\n"),
        "{head}"
    );
}

#[test]
fn slow_silent_and_endless_clients_cost_bounded_memory_and_stop_nothing() {
    const CHURNED: &str = r#"accmon_pool_allocated_bytes_total{pool="churn"}"#;
    let port = free_port();
    let program = spawn_until(&mut case("large_page", port), "churning");
    let pid = program.child.id();
    let page_kib = scrape(port).len() as u64 / 1024;
    let peak_before = process::status_number(pid, "VmHWM");

    let mut stalled = Vec::new();
    for _ in 0..10 {
        let mut reads_one_byte = connect(port).unwrap();
        reads_one_byte.write_all(SCRAPE).unwrap();
        reads_one_byte.read_exact(&mut [0]).unwrap();
        stalled.push(reads_one_byte);
    }
    for round in 0..100 {
        let mut never_finishes = connect(port).unwrap();
        _ = never_finishes.write_all(&SCRAPE[..round % SCRAPE.len()]);
        stalled.push(never_finishes);
    }
    let endless = io::copy(
        &mut io::repeat(b'x').take(1 << 30),
        &mut connect(port).unwrap(),
    );
    assert!(endless.is_err(), "a gibibyte was read");

    let churned = value(&scrape(port), CHURNED);
    wait_for("hooks to run", || value(&scrape(port), CHURNED) > churned);
    assert!(process::sockets(pid).len() <= 17);
    assert_eq!(process::status_number(pid, "Threads"), 3);
    let growth = process::status_number(pid, "VmHWM") - peak_before;
    assert!(
        growth < 6 * page_kib,
        "{growth} KiB, for pages of {page_kib}"
    );
    program.finish().ok();
}

#[test]
fn a_client_that_says_nothing_is_dropped() {
    let port = free_port();
    let _program = workload(port, 1);
    assert_eq!(exchange(port, b"").unwrap(), "");
}

#[test]
fn forked_children_leave_the_parents_endpoint_alone() {
    let port = free_port();
    let mut program = spawn_until(&mut case("forks", port), "ready");
    let forking = AtomicBool::new(true);
    let local_bytes = || value(&scrape(port), "accmon_allocated_local_bytes_total");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while forking.load(Ordering::Relaxed) {
                assert_eq!(local_bytes(), 1);
            }
        });
        program.resume();
        program.wait_at("forked");
        forking.store(false, Ordering::Relaxed);
    });
    assert_eq!(local_bytes(), 1);
    assert_eq!(program.finish().ok().stderr, "");
}

#[test]
fn a_child_that_outlives_its_parent_does_not_keep_the_port() {
    let port = free_port();
    let mut parent = spawn(&mut case("orphan", port));
    wait_for("the parent to end", || {
        parent.child.try_wait().unwrap().is_some() && parent.stdout().contains("orphaned")
    });
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
}

#[test]
fn a_daemon_takes_over_the_endpoint() {
    let port = free_port();
    let mut program = spawn(&mut case("becomes_a_daemon", port));
    let expected = "accmon_pool_live_bytes{pool=\"local\"} 1001\n";
    // The parent may accept a scrape and then end without answering it.
    wait_for("the daemon's page", || {
        exchange_within(Duration::from_secs(2), port, SCRAPE)
            .is_ok_and(|page| page.contains(expected))
    });
    program.resume();
    wait_for("the daemon to exit", || connect(port).is_err());
    assert_eq!(program.finish().ok().stderr, "");
}

#[test]
fn many_pools_have_a_bounded_number_of_series_and_the_largest_keep_theirs() {
    for (holding, listed, unlisted_bytes) in [(3, 103, 0), (1002, 1000, 1998 + 1999)] {
        let port = free_port();
        let _program = spawn_until(case("many_pools", port).arg(holding.to_string()), "filled");
        let page = scrape(port);
        for family in ["accmon_pool_peak_bytes{", "state=\"in_use\""] {
            assert_eq!(page.matches(family).count(), listed, "{family}");
        }
        assert_eq!(
            value(&page, r#"accmon_pool_live_bytes{pool="request 2999"}"#),
            2999
        );
        assert_eq!(
            value(&page, "accmon_unlisted_pool_live_bytes"),
            unlisted_bytes
        );
        assert!(value(&page, "accmon_unlisted_pools") > 0);
    }
}

#[test]
fn a_host_that_reuses_our_descriptor_keeps_its_own_clients() {
    let (port, own_port) = (free_port(), free_port());
    let mut program = spawn_until(
        case("daemon_with_own_port", port).arg(own_port.to_string()),
        "ready",
    );
    program.resume();
    program.wait_at("listening");
    let client = connect(own_port).unwrap();
    _ = connect(port);
    wait_for("the endpoint to notice", || {
        program.stderr().contains("closed the endpoint")
    });
    program.finish().ok();
    assert_eq!(io::read_to_string(client).unwrap(), "host");
}

#[test]
fn a_scrape_while_memory_is_out_does_not_end_the_program() {
    let port = free_port();
    let mut program = spawn_until(&mut case("memory_cap", port), "ready");
    let mut client = connect(port).unwrap();
    scrape(port);
    program.resume();
    program.wait_at("capped");
    client.write_all(SCRAPE).unwrap();
    assert!(!io::read_to_string(client).is_ok_and(|response| response.contains("200 OK")));
    program.resume();
    program.wait_at("relieved");
    assert_eq!(
        value(&scrape(port), "accmon_allocated_local_bytes_total"),
        1
    );
    program.finish().ok();
}
