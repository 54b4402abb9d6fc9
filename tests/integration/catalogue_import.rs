//! Filling the catalogue from an OpenAPI document.

use serde_json::{Value, json};

use crate::support::*;

const IMPORT: &str = "/event-type/import/openapi";
const DOCUMENT: &str = "
openapi: 3.1.0
webhooks:
  order.paid:
    post:
      summary: An order was paid
      requestBody: { $ref: '#/components/requestBodies/Order' }
x-webhooks:
  A user left:
    post: { operationId: user.left, deprecated: true, responses: { 200: { description: OK } } }
components:
  requestBodies:
    Order:
      content:
        application/json:
          schema: { $ref: '#/components/schemas/Order' }
          example: { country: NO }
  schemas:
    Order:
      properties:
        country: { type: string }
        replaces: { $ref: '#/components/schemas/Order', description: An earlier order }
";

#[test]
fn it_reads_yaml_as_it_is_saved_and_writes_references_out() {
    let redial = Embedded::start("");
    redial.put("/event-type/old", json!({ "description": "" })).expect(201);
    let dry_run = redial.post(IMPORT, json!({ "specRaw": DOCUMENT, "dryRun": true })).expect(200);
    assert_eq!(column(dry_run["data"]["to_modify"].as_array().unwrap(), "name"), json!(["order.paid", "user.left"]));
    assert_eq!(redial.list("/event-type").len(), 1);

    let from_windows = format!("\u{feff}{}", DOCUMENT.replace('\n', "\r\n"));
    redial.post(IMPORT, json!({ "specRaw": from_windows, "replaceAll": true })).expect(200);
    let types = redial.list("/event-type?with_content=true");
    assert_eq!(column(&types, "description"), json!(["An order was paid", ""]));
    assert_eq!(column(&types, "deprecated"), json!([false, true]));
    let properties = json!({ "country": { "type": "string" }, "replaces": { "description": "An earlier order" } });
    assert_eq!(types[0]["schemas"], json!({ "1": { "properties": properties, "examples": [{ "country": "NO" }] } }));
}

#[test]
fn a_reference_that_leads_outside_nowhere_or_to_too_much_changes_nothing() {
    let redial = Embedded::start("");
    let refer_to = |level: usize| json!({ "$ref": format!("#/levels/{level}") });
    let doubling: Value =
        (1..=20).map(|level| json!({ "allOf": vec![refer_to(level); 4] })).chain([json!({})]).collect();
    for (reference, words) in
        [("other.yaml#/a", "outside the document"), ("#/a", "leads nowhere"), ("#/levels/0", "exceed")]
    {
        let body = json!({ "content": { "application/json": { "schema": { "$ref": reference } } } });
        let spec = json!({ "webhooks": { "a": { "post": {} }, "b": { "post": { "requestBody": body } } }, "levels": doubling });
        let why = redial.post(IMPORT, json!({ "spec": spec })).expect_invalid("body.spec");
        assert!(why.starts_with("The webhook b: ") && why.contains(words), "{why}");
    }
    assert!(redial.list("/event-type").is_empty());
}

#[test]
fn the_command_names_the_types_in_a_dry_run_too() {
    let redial = Redial::start("");
    std::fs::write(redial.home.path("api.yaml"), DOCUMENT).unwrap();
    assert_eq!(
        redial.cli(&["event-type", "import", "api.yaml", "--dry-run"]).ok(),
        "Would import: order.paid, user.left"
    );
    assert_eq!(redial.cli(&["event-type", "import", "api.yaml"]).ok(), "Imported: order.paid, user.left");
}
