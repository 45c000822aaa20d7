//! `accmon doctor`: a line for each GPU back end.

use accmon::internal::model::text::Printable;

const ORDER: [&str; 6] = ["CUDA", "CUPTI", "NVML", "HIP", "rocprofiler", "Level Zero"];

pub fn run() -> anyhow::Result<()> {
    let mut diagnoses = accmon::internal::gpu::diagnose();
    let place = |name| ORDER.iter().position(|&known| known == name);
    diagnoses.sort_by_key(|diagnosis| place(diagnosis.back_end).unwrap_or(ORDER.len()));
    let widths = diagnoses.iter().map(|diagnosis| diagnosis.back_end.len());
    let width = widths.max().unwrap_or(0) + ":".len();
    crate::commands::output::write(None, |out| {
        for diagnosis in &diagnoses {
            let (verdict, detail) = match &diagnosis.finding {
                Ok(found) => ("usable", found),
                Err(cause) => ("unavailable", cause),
            };
            let name = format!("{}:", diagnosis.back_end);
            writeln!(out, "{name:width$} {verdict}: {}", Printable(detail))?;
        }
        Ok(())
    })
}
