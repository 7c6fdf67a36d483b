"""The `dmsa` model gives the risk that a child's urinary infection comes back, from a DMSA renal scan.

A scan is read once, by a slow job, and what was found joins the chart. The model then assesses the chart:

- `spec` declares the model to the runtime.
- `eligibility` says which scans the paper covered.
- `inputs` gathers a chart's readings by study, and says whether each can be used.
- `cortex` gathers the defects that they show.
- `guards` lists what stands against the verdict `low-risk`.
- `model` turns the split function, or a network's answer, into an assessment.
- `training/` trains the network that `learning` defines in torch, and that `network` runs in numpy.

These modules read a scan:

- `jobs` keeps the table of scans to read, `workers` takes jobs from it, and `scan_process` isolates each.
- `job` reads one study, which `pacs` fetches if it was not pushed.
- `frames` and `energy_windows` interpret the DICOM tags, `kidneys` outlines the kidneys, and `measuring` has the split.
- `defects` finds cortical defects by the thresholds in `limits`. For that, `upright` puts each kidney on a standard
  grid, `shapes` draws a normal kidney and a wedge, and `fitting` fits them to it.
- `pictures` draws what was found.
- `reading` defines what the job found, as it is stored.
- `phantoms` and `simulated` make artificial scans whose split and defects are known.
"""
