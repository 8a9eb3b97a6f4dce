//! `--trace` and `--summary`.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::{Run, Scratch, line_of};
use crate::{OBSERVED, OBSERVED_SOURCE, assert_refused};

struct Trace(Vec<Value>);

fn trace(options: &[&str], what: &str) -> (Run, Trace) {
    let scratch = Scratch::new();
    let path = scratch.path("trace.json");
    let run =
        scratch.run([options, &["--trace", path.to_str().unwrap(), &OBSERVED, what]].concat());
    let document: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(document["otherData"]["version"], 1);
    (run, Trace(document["traceEvents"].as_array().unwrap().clone()))
}

impl Trace {
    fn of(&self, category: &str) -> Vec<&Value> {
        self.0.iter().filter(|event| event["cat"] == category).collect()
    }

    fn lane_of(&self, event: &Value) -> &str {
        let is_name = |it: &&Value| it["name"] == "thread_name" && it["tid"] == event["tid"];
        self.0.iter().find(is_name).unwrap()["args"]["name"].as_str().unwrap()
    }

    /// The name, lane, size and line of each event in a category.
    fn rows(&self, category: &str) -> Value {
        let row = |it: &Value| {
            json!([it["name"], self.lane_of(it), it["args"]["bytes"], it["args"]["line"]])
        };
        self.of(category).into_iter().map(row).collect()
    }
}

#[test]
fn each_step_is_on_its_lane_with_its_size_and_line() {
    let (line, stream, host) =
        (line_of(OBSERVED_SOURCE, "// region"), "device 0 stream 0", "host main thread");
    let (run, region) = trace(&[], "region");
    run.assert_clean();
    assert_eq!(region.rows("construct"), json!([["target", host, null, line]]));
    assert_eq!(
        region.rows("map"),
        json!([["map cells", host, 400, line], ["unmap cells", host, 400, line]])
    );
    assert_eq!(region.rows("copy"), json!(vec![json!(["copy cells", stream, 400, line]); 2]));
    let kernel = format!("kernel region (target region at line {})", line.unwrap());
    assert_eq!(region.rows("kernel"), json!([[kernel, stream, null, line]]));

    let (line, fills) = (line_of(OBSERVED_SOURCE, "// fill").unwrap(), trace(&[], "fills").1);
    assert_eq!(
        fills.rows("fill"),
        json!([["fill", stream, 61, line], ["fill", stream, 10, line + 1]])
    );
    assert_eq!(fills.rows("copy"), json!([]));
}

#[test]
fn nothing_of_many_threads_is_lost_and_slices_nest() {
    let (run, trace) = trace(&["--seeds", "2"], "threads");
    assert_eq!((run.status, trace.of("kernel").len(), trace.of("copy").len()), (0, 2400, 4800));
    let mut lanes = HashMap::<String, Vec<(i64, i64)>>::new();
    for event in trace.0.iter().filter(|event| event["ph"] == "X") {
        let [start, len] =
            ["ts", "dur"].map(|it| (event[it].as_f64().unwrap() * 1e3).round() as i64);
        lanes.entry(format!("{} {}", event["pid"], event["tid"])).or_default().push((start, -len));
    }
    assert!(lanes.len() >= 8, "{:?}", lanes.keys());
    for mut slices in lanes.into_values() {
        slices.sort_unstable();
        let mut open_until = Vec::new();
        for (start, negative_len) in slices {
            open_until.retain(|&end| end > start);
            assert!(open_until.iter().all(|&end| start - negative_len <= end));
            open_until.push(start - negative_len);
        }
    }
}

#[test]
fn a_finding_is_a_marker() {
    let (run, trace) = trace(&[], "faults");
    let marker = json!([
        "host-memory-on-device",
        "host main thread",
        null,
        line_of(OBSERVED_SOURCE, "; // fault")
    ]);
    assert_eq!((run.status, trace.rows("finding")), (66, json!([marker])));
    assert_eq!(trace.of("kernel").len(), 1);
}

#[test]
fn a_killed_program_leaves_a_whole_trace() {
    let (run, trace) = trace(&[], "crashes");
    assert_eq!((run.status, trace.of("kernel").len(), trace.of("copy").len()), (137, 1, 2));
}

#[test]
fn the_summary_has_totals_by_line_and_the_peak() {
    let summary = |what| Scratch::new().run(["--summary", &OBSERVED, what]).stderr;
    let text = summary("region") + &summary("copies") + &summary("fills");
    insta::with_settings!({
        prepend_module_to_snapshot => false, omit_expression => true, snapshot_path => "../snapshots"
    }, {
        insta::assert_snapshot!("summary", text);
    });
}

#[test]
fn a_trace_that_cannot_be_written_is_refused_before_the_run() {
    let run = Scratch::new().run(["--trace", "no/such/folder.json", "echo", "ran"]);
    assert_refused(&run, "cannot write the trace no/such/folder.json");
    assert_eq!(run.stdout, "");
}
