//! The per-call figures as a bar chart.

use rulecast_benches::Row;

const LEFT: f64 = 130.0;
const BARS: f64 = 430.0;
const ROW: f64 = 38.0;

pub fn draw(rows: &[Row]) -> String {
    let against_a_sentinel =
        |row: &&Row| row.peer.as_ref().is_some_and(|peer| peer.to_lowercase().contains("sentinel"));
    let rows: Vec<_> =
        rows.iter().filter(|row| row.unit == "ns").filter(against_a_sentinel).collect();
    let longest = rows.iter().filter_map(|row| row.peer_value).fold(1.0, f64::max);
    let bar = |y: f64, nanos: f64, colour: &str, note: &str| {
        let width = nanos / longest * BARS;
        format!(
            "<rect x='{LEFT}' y='{y}' width='{width:.1}' height='13' fill='{colour}'/>\
             <text x='{:.1}' y='{}'>{nanos:.0} {note}</text>\n",
            LEFT + width + 5.0,
            y + 11.0,
        )
    };
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='740' height='{}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{LEFT}' y='22' font-size='14'>Nanoseconds a call: Rulecast, and the fastest Sentinel</text>\n",
        ROW * (rows.len() + 1) as f64 + 6.0,
    );
    for (index, row) in rows.iter().enumerate() {
        let y = ROW * (index + 1) as f64;
        svg += &format!(
            "<text x='{}' y='{}' text-anchor='end'>{}</text>\n",
            LEFT - 8.0,
            y + 18.0,
            row.work
        );
        svg += &bar(y, row.ours, "#c2410c", &format!("({:.1}x)", row.ratio.unwrap_or_default()));
        svg += &bar(
            y + 14.0,
            row.peer_value.unwrap_or_default(),
            "#94a3b8",
            row.peer.as_deref().unwrap_or_default(),
        );
    }
    svg + "</svg>\n"
}
