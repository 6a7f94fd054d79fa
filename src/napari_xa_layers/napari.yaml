name: napari-xa-layers
display_name: XA Layers
visibility: public
categories: [Annotation, IO, Image Processing, Measurement, Visualization]
contributions:
  commands:
    - id: napari-xa-layers.get_reader
      title: Open an X-ray angiogram
      python_name: napari_xa_layers.plugin.hooks:get_reader
    - id: napari-xa-layers.write_layer
      title: Save a run or one of its layers
      python_name: napari_xa_layers.plugin.hooks:write_layer
    - id: napari-xa-layers.phantom
      title: Open the coronary phantom
      python_name: napari_xa_layers.plugin.hooks:phantom_sample
    - id: napari-xa-layers.separate_dock
      title: Separate layers
      python_name: napari_xa_layers.plugin.separate:SeparateDock
    - id: napari-xa-layers.trace_dock
      title: Trace vessels
      python_name: napari_xa_layers.plugin.trace:TraceDock
    - id: napari-xa-layers.measure_dock
      title: Measure contrast
      python_name: napari_xa_layers.plugin.measure:MeasureDock
    - id: napari-xa-layers.lumen_dock
      title: Measure lumen
      python_name: napari_xa_layers.plugin.lumen:LumenDock
    - id: napari-xa-layers.flow_dock
      title: Measure flow
      python_name: napari_xa_layers.plugin.flow:FlowDock
    - id: napari-xa-layers.motion_dock
      title: Motion layers
      python_name: napari_xa_layers.plugin.motion:MotionDock
    - id: napari-xa-layers.patient_dock
      title: Patient views
      python_name: napari_xa_layers.plugin.patient:PatientDock
  readers:
    - command: napari-xa-layers.get_reader
      accepts_directories: true
      filename_patterns:
        - "*.dcm"
        - "*.dicom"
        - "*.ima"
        - "*.tif"
        - "*.tiff"
        - "*.avi"
        - "*.mp4"
        - "*.gif"
        - "*.npy"
        - "*.npz"
        - "*.zip"
        # Names on a CD (IM000001) and UIDs. Paths with a drive letter are matched whole,
        # so each pattern stands a second time with "*/" before it.
        - "[!.]"
        - "[!.][!.]"
        - "[!.][!.][!.]"
        - "[!.][!.][!.][!.]"
        - "[!.][!.][!.][!.][!.]"
        - "[!.][!.][!.][!.][!.][!.]"
        - "[!.][!.][!.][!.][!.][!.][!.]"
        - "[!.][!.][!.][!.][!.][!.][!.][!.]"
        - "[12].[0-9]*.[0-9]*"
        - "*/[!.]"
        - "*/[!.][!.]"
        - "*/[!.][!.][!.]"
        - "*/[!.][!.][!.][!.]"
        - "*/[!.][!.][!.][!.][!.]"
        - "*/[!.][!.][!.][!.][!.][!.]"
        - "*/[!.][!.][!.][!.][!.][!.][!.]"
        - "*/[!.][!.][!.][!.][!.][!.][!.][!.]"
        - "*/[12].[0-9]*.[0-9]*"
  writers:
    - command: napari-xa-layers.write_layer
      display_name: TIFF with spacing and timing
      layer_types: [image]
      filename_extensions: [.tif, .tiff]
    - command: napari-xa-layers.write_layer
      display_name: DICOM that stays with its patient and study
      layer_types: [image]
      filename_extensions: [.dcm]
    - command: napari-xa-layers.write_layer
      display_name: MP4 film
      layer_types: [image]
      filename_extensions: [.mp4]
  sample_data:
    - command: napari-xa-layers.phantom
      key: phantom
      display_name: Coronary phantom
  widgets:
    - command: napari-xa-layers.separate_dock
      display_name: Separate layers
      tabify: true
    - command: napari-xa-layers.trace_dock
      display_name: Trace vessels
      tabify: true
    - command: napari-xa-layers.measure_dock
      display_name: Measure contrast
      tabify: true
    - command: napari-xa-layers.lumen_dock
      display_name: Measure lumen
      tabify: true
    - command: napari-xa-layers.flow_dock
      display_name: Measure flow
      tabify: true
    - command: napari-xa-layers.motion_dock
      display_name: Motion layers
      tabify: true
    - command: napari-xa-layers.patient_dock
      display_name: Patient views
      default_dock_area: left
