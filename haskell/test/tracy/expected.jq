# Prints what is wrong with the capture of Main.hs. $lengths is what that printed.

def expect($what; $found; $wanted): select($found != $wanted) | "\($what): \($found), not \($wanted)";
def zones($name): [.zones[] | select(.name == $name)];
def live($pool): .pools[$pool] | [.live_bytes, .live_blocks];

expect("device pool"; live("gpu λ"); [1080, 9]),
expect("host pool"; live("local"); [77, 1]),
expect("nursery"; live("nursery"); [5, 1]),
expect("raw zone"; zones("raw") | map([.file, .line, .function, .colour, (.text | test("note\n42"))]);
       [["File.hs", 7, "function", 1193046, true]]),
expect("active zones of a site"; [.zones[] | select(.line == 8) | .name]; ["renamed"]),
expect("site of withZone"; zones("killed") | map(.file); ["test/tracy/Main.hs"]),
expect("missing messages"; ["counted", "count", "literal", "after shutdown"] - [.messages[].text]; []),
expect("colour"; [.messages[] | select(.text == "count") | .colour]; [16711680]),
expect("mark"; any(.messages[]; .text | contains("the end")); true),
expect("app info"; any(.app_info[]; . == "about"); true),
expect("plots"; [.plots["raw plot", "typed plot"][].value]; [1.5, 2.5]),
expect("frames"; [(.frame_sets.gaps | length), .frame_images]; [1, 1]),
expect("timed zones"; $lengths | keys; ["first", "killed", "moved", "second"]),
# Tracy has a clock of its own, which it calibrates against ours.
(($lengths | to_entries[]) as {key: $name, value: [$least, $most]}
 | expect("zone \($name) within \($least) to \($most) ns: \(zones($name))";
          zones($name) | map(.["end"] - .start | . > 0.95 * $least and . < 1.05 * $most); [true]))
