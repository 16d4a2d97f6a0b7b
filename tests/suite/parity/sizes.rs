//! Sizes that are expressions, and lists that step through a loop's rounds.

use super::{check_on_cpu, folder_with};

/// Adds `amount` to the first `n` elements.
const ADD: &str = "kernels.add.source = '''
    @group(0) @binding(0) var<storage, read_write> x: array<f32>;
    @group(0) @binding(1) var<uniform> amount: f32;
    @compute @workgroup_size(1) fn add(@builtin(global_invocation_id) id: vec3u) { x[id.x] += amount; }'''";

#[test]
fn a_size_may_be_an_expression_wherever_it_goes() {
    let case = format!(
        "sizes = {{ n = 3, half-way = 1, m = '2*n - (n + 1) / 4' }}
         buffers.x = {{ type = 'f32', shape = ['half-way', 'm'] }}
         steps = [
             {{ repeat = 'n % 2 + 1', steps = [{{ launch = 'add', threads = 'm - 1', bind.x = 'x', set.amount = '10*n' }}] }},
             {{ read = 'x', expect.values = [60, 60, 60, 60, 0] }},
         ]
         {ADD}"
    );
    folder_with(&[("c.toml", &case)])
        .check_everywhere("c.toml")
        .succeeds();
}

#[test]
fn a_wrong_expression_is_refused_by_name() {
    for (size, says) in [
        ("n - 4", "it comes to -1"),
        ("n / 0", "divides by zero"),
        ("2 n", "before `n`"),
        ("(n", "`)` is missing"),
        ("k + 1", "there is no size `k`"),
        ("m", "defined by itself"),
        (&"(".repeat(5000), "nested brackets"),
    ] {
        check_on_cpu(&format!(
            "sizes = {{ n = 3, m = '{size}' }}
             buffers.x = {{ type = 'f32', shape = 'm' }}
             steps = [{{ read = 'x' }}]"
        ))
        .is_refused("invalid-file", says);
    }
}

#[test]
fn lists_step_through_the_rounds_and_a_buffer_follows_its_size() {
    let case = format!(
        "buffers = {{ x = {{ type = 'f32', shape = '2*n', fill = 1 }}, total = {{ type = 'f32', shape = 1 }} }}
         steps = [
             {{ repeat = 5, each = {{ n = [1, 4, 2], amount = [0.5, 2, -1] }}, steps = [
                 {{ launch = 'add', threads = '2*n', bind.x = 'x', set.amount = 'amount' }},
                 {{ launch = 'add', threads = 1, bind.x = 'total', set.amount = 'n' }},
                 {{ read = 'x' }},
             ] }},
             {{ read = 'x', expect.values = [3, 3, 3, 3, 3, 3, 3, 3] }},
             {{ read = 'total', expect.fill = 12 }},
         ]
         {ADD}"
    );
    let outcome = folder_with(&[("c.toml", &case)])
        .check_everywhere("c.toml")
        .succeeds();
    let reads = &outcome.results(0)[0]["reads"].as_array().unwrap()[..5];
    for (at, (len, value)) in [(2, "1.5"), (8, "3.0"), (4, "0.0"), (2, "1.5"), (8, "3.0")]
        .iter()
        .enumerate()
    {
        assert_eq!(reads[at]["place"]["round"], at + 1);
        assert_eq!(
            reads[at]["first_values"],
            serde_json::json!(vec![value; *len])
        );
    }
    check_on_cpu(&case.replace("[1, 4, 2]", "[1, 4]"))
        .is_refused("invalid-file", "all of one length");
}
