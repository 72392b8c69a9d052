//! Text and numbers on their way from the file and the command line to a stage.

use serde_json::{Value, json};

use crate::project::Project;

const TYPED: &str = r#"
params: {codes: ["007", "1e3", '1_000', 1_000, 1e3]}
sweep: {code: ["010"], pair: [["01"], ["1"]]}
stages:
  s: {kind: echo, list: $codes, map: {a: "1.50", b: [$code, 2.0], c: $pair}, open: "08"}
  data: {kind: mcmc, size: "4", temperatures: ["1", {from: "0.5", to: 2, count: "2"}], samples: 16}
"#;

#[test]
fn quoted_text_reaches_a_plugin_as_typed_and_a_built_in_kind_as_a_number() {
    let project = Project::new(TYPED);
    project.plugin("echo", "params: {list: [1], map: {}, open: null, default: ['02']}", "cp \"$XYEXP_JOB\" job.json");
    let params = |arguments: &str| {
        project.run(arguments);
        let job = project.export(&format!("s {arguments}")).join(r#"code=010,pair=["01"]/job.json"#);
        serde_json::from_slice::<Value>(&std::fs::read(job).unwrap()).unwrap()["params"].take()
    };
    let expected = json!({
        "list": ["007", "1e3", "1_000", 1000, 1000],
        "map": {"a": "1.50", "b": ["010", 2], "c": ["01"]},
        "open": "08",
        "default": ["02"],
    });
    assert_eq!(params(""), expected);
    assert_eq!(params(r#"--set 's.list=["1.0", 1.0]'"#)["list"], json!(["1.0", 1]));
    assert_eq!(params(r#"--set 'codes=["1"]'"#)["list"], json!(["1"]));
    assert_eq!(params("--set s.list=[1.0]")["list"], json!([1]));
    assert!(project.run("--set s.list=[1] --set data.size=4 --set data.temperatures=[0.5,1,2]").is_empty());
}
