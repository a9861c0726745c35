"""The pages that are drawn from other commands' JSON documents."""

import os
import unittest

from browser import DATA, EXAMPLES, MARKUP, PageTest
from kernels import TWIN_ARMS, UNEVEN_LOOP, write_launch
from selenium import webdriver
from selenium.webdriver.common.keys import Keys


class CommandPages(PageTest):
    def test_sweep(self):
        spec = self.folder / write_launch(self.folder, "", blocks=64)
        text = spec.read_text().replace("grid = 64", "grid = 'GRID'")
        (self.folder / f"{MARKUP}.toml").write_text(text + "[parameters]\nGRID = [1, 64, 999]\n")
        document = self.show("sweep", "--gpu", "a100,a100-80gb", f"{MARKUP}.toml", status=1)
        self.check_design("sweep")
        self.assertIn(MARKUP, self.one("h1").text)
        self.assertEqual(self.column("#rejected", "Configuration"), ["GRID=999"])
        self.tab_to("select")
        for ranking in document["rankings"]:
            ranked = ranking["configurations"]
            self.assertIn(f"for the {ranking['gpu']}.", self.one("main").text)
            self.assertEqual(
                self.column("#ranking", "GRID"),
                [str(each["parameters"]["GRID"]) for each in ranked],
            )
            self.assert_times(
                self.column("#ranking", "Time"), [each["time_us"] / 1e6 for each in ranked]
            )
            self.assertEqual(len(self.all("#time-and-energy circle")), 2)
            self.press(Keys.DOWN)

    def test_optimize(self):
        launch = write_launch(self.folder, TWIN_ARMS, blocks=256)
        (kernel,) = self.show("optimize", "-o", "out.ptx", launch)["kernels"]
        self.assertEqual(self.column("#kernels", "Outcome"), ["changed, and verified at PTX level"])
        for title, key in (("Before", "before"), ("After", "after")):
            self.assert_times(self.column("#kernels", title), [kernel[key]["time_us"] / 1e6])
        self.tab_to("#changes summary")
        self.press(Keys.ENTER)
        self.assertIn("brev.b32", self.one(".alignment").text)
        self.assertEqual(len(self.all(".alignment .merged")), 120)
        self.check_design("optimize")

        self.show("optimize", "-o", "out.ptx", "k.ptx")
        self.assertRegex(self.column("#kernels", "Outcome")[0], "^changed, but not verified")
        self.assertEqual(self.column("#kernels", "After"), ["–"])

    def test_regroup(self):
        launch = write_launch(self.folder, UNEVEN_LOOP, blocks=1024)
        words = "regroup", "--method", "sort", "--window", "1", "-o", "out", launch
        self.lanewise(*words)
        document = self.show(*words, "--table", "out/k.sort.table")
        self.check_design("regroup")
        ways = [*document["methods"], document["device"], document["table"]]
        trials = [trial for way in ways for trial in way["windows"]]
        self.assertEqual(
            self.column("#tables", "Method"), ["sort"] * 3 + ["device"] * 3 + ["table"]
        )
        self.assertEqual(
            self.column("#tables", "Window")[:3], ["the grid", "the grid, spread", "1 block"]
        )
        self.assert_times(
            self.column("#tables", "Time"), [trial["after"]["time_us"] / 1e6 for trial in trials]
        )
        self.assertIn(f"{document['recommended']}, within", self.one(".tiles").text)
        self.assertEqual(set(self.column("#tables", "Check")), {"verified at PTX level"})
        self.assertEqual(len(self.all("#lanes-against-coalescing circle")), 1 + len(trials))

    @unittest.skipUnless(os.environ.get("HAS_MPI") == "1", "built without the MPI tools")
    def test_mpi_predict(self):
        self.lanewise("mpi", "cc", "-O1", EXAMPLES / "mpi/heat.c", "-o", "heat")
        words = "mpi", "predict", "--machine", "infiniband", "--ranks", "1,8,64,125"
        # Four cells along an edge cannot be cut into five slices.
        document = self.show(*words, arguments=("--", "./heat", "4", "10"))
        self.check_design("mpi")
        self.assertEqual(self.column("#runs", "Ranks"), ["1", "8", "64"])
        self.assert_times(self.column("#runs", "Time"), [run["time_s"] for run in document["runs"]])
        self.assertIn("cannot be cut", self.one("#no-prediction-for-125-ranks").text)
        self.assertIn("MPI_Waitall in swap_faces", self.column("#where-the-time-goes", "What"))
        self.tab_to("#scaling svg")
        self.press(Keys.END)
        self.assertRegex(self.one("#scaling .readout").text, r"^64 ranks: \d")

    def test_similar(self):
        (self.folder / f"{MARKUP}.ptx").write_text(
            ".version 9.0\n.target sm_80\n.address_size 64\n.entry idle() { ret; }"
        )
        kernels = DATA.parents[1] / "similarity/data/kernels.cu"
        words = "similar", kernels, f"{MARKUP}.ptx", "absent.cubin"
        document = self.show(*words, "--clusters", "3", "--save-index", "all.lwi")
        self.check_design("similar")
        self.assertIn("Skipped absent.cubin", self.one(".note").text)
        self.assertEqual(len(self.all("#clusters tbody tr")), 3)
        self.assertIn(f"idle {MARKUP}.ptx", self.column("#nearest", "Kernel"))

        names = [kernel["name"] for kernel in document["kernels"]]
        order = self.one("[data-order]").get_attribute("data-order").split()
        leaves = [names[int(kernel)] for kernel in order]
        self.assertCountEqual(leaves, names)
        for picture in (".heat-map", ".dendrogram"):
            labels = [text.split()[0] for text in self.texts(f"{picture} text[text-anchor=end]")]
            self.assertEqual(list(dict.fromkeys(labels)), leaves)
        webdriver.ActionChains(self.browser).move_to_element(self.one("[data-order]")).perform()
        self.assertIn(self.texts("#distances .readout .name")[0], leaves[2:4])
        self.open("page.html")
        self.tab_to(".heat-map svg")
        self.press(Keys.DOWN, Keys.END)
        distance = document["distances"][names.index(leaves[1])][names.index(leaves[-1])]
        self.assertEqual(self.texts("#distances .readout .name"), [leaves[1], leaves[-1]])
        self.assertAlmostEqual(float(self.one("#distances .readout b").text), distance, delta=6e-4)

        self.show("similar", kernels, "--kernel", "escape|shade")
        self.assertIn("kernels.cu:27–32", self.column("#matching-parts", "In B"))
        self.show("similar", f"{MARKUP}.ptx", "--index", "all.lwi", "--top", "1")
        self.assertEqual(self.column("#nearest", "Distance"), ["0.000"])
