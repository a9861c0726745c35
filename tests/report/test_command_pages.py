"""The pages that are drawn from other commands' JSON documents."""

from browser import DATA, MARKUP, PageTest
from selenium.webdriver.common.keys import Keys


class CommandPages(PageTest):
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
        leaves = self.texts(".leaves .name")
        self.assertCountEqual(leaves, names)
        self.tab_to(".heat-map")
        self.press(Keys.DOWN, Keys.END)
        distance = document["distances"][names.index(leaves[1])][names.index(leaves[-1])]
        self.assertEqual(self.texts("#distances .readout .name"), [leaves[1], leaves[-1]])
        self.assertAlmostEqual(float(self.one("#distances .readout b").text), distance, delta=6e-4)

        self.show("similar", kernels, "--kernel", "escape|shade")
        self.assertIn("kernels.cu:27–32", self.column("#matching-parts", "In B"))
        self.show("similar", f"{MARKUP}.ptx", "--index", "all.lwi", "--top", "1")
        self.assertEqual(self.column("#nearest", "Distance"), ["0.000"])
