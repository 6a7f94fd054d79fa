"""What `--help` says of each command. The options are described beside the command itself.

These texts stand apart so that the list of commands can be shown without importing any of them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Description:
    summary: str
    details: str = ""
    example: str = ""

    def __str__(self) -> str:
        example = self.example and f"Example: `xa-layers {self.example}`"
        return "\n\n".join(filter(None, [self.summary, self.details, example]))


COMMANDS = {
    "view": Description(
        "Open a run in the window, to look at it and to measure.",
        "All that you do there is saved at once, and the other commands use it.",
        "view run.dcm",
    ),
    "info": Description(
        "Show a run's size, frame rate and pixel spacing.",
        "It also says where the spacing came from, whether burnt-in text was found, and which "
        "method would separate the run.",
        "info run.dcm",
    ),
    "separate": Description(
        "Split a run into a vessel, a static and a breathing layer.",
        "It writes one file for each layer, and settings.json with the method and its parameters. "
        "If you corrected the run's spacing, frame rate or covered text in the window, that is "
        "used unless an option says otherwise.",
        "separate run.dcm -o layers",
    ),
    "measure": Description(
        "Measure the contrast-to-noise ratio (CNR) of a run and its layers.",
        "The vessels must be marked in some frames. By default, it measures the masks and traces "
        "that you made in the window, with the method that you last used there. If there are "
        "none, it looks for a folder called centrelines beside the run's frames.",
        "measure run.dcm -o contrast.csv",
    ),
    "flow": Description(
        "Measure the velocity and the TIMI frame count of a run's arteries.",
        "Without --points, it writes what you measured in the window. If you measured nothing, it "
        "proposes the main arteries and marks them as not reviewed. For many runs, use report.",
        "flow run.dcm -o flow",
    ),
    "report": Description(
        "Write a report of lesions and flow for each patient.",
        "What you measured in the window is reported as it is. In the other runs, lesions and flow "
        "are proposed, and are marked as not reviewed. Each patient gets an HTML report and a "
        "spreadsheet, and findings.csv has the findings of all.",
        "report cd-folder -o reports",
    ),
    "segment": Description(
        "Write frames with their vessel masks, for training or for other programs.",
        "A frame gets the mask that you accepted in the window. If there is none, it keeps a mask "
        "that lies beside its picture, or else gets a proposed one. The file masks.csv says which "
        "masks were reviewed.",
        "segment run.dcm --frames well-filled -o training",
    ),
    "train": Description(
        "Teach the vessel finder with masks that you have reviewed.",
        "Some masks are kept out of the training, and the Dice on them is reported before and "
        "after. Give the result to the other commands as --model. Training needs PyTorch.",
        "train training -o own.onnx",
    ),
    "study": Description("Compare or tune separation methods on many runs."),
    "demo": Description(
        "Try the program on the phantom, a synthetic run.",
        "It opens the window and separates the phantom. Without a display, it writes the layers "
        "and a picture into a folder.",
    ),
}
