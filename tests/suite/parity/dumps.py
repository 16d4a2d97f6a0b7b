"""`isogpu compare` on arrays that NumPy wrote, and `.npz` wherever an array is taken."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np


def call(line: str, status: int, says: str = "") -> None:
    done = subprocess.run([sys.argv[1], *line.split()], capture_output=True, text=True, check=False)
    output = done.stdout + done.stderr
    assert done.returncode == status and says in output, (line, done.returncode, output)


x = np.linspace(1, 2, 12, dtype="f4").reshape(3, 4)
near, far = np.nextafter(x, 9), x.copy()
far[2, 1] += 0.001
counts = np.arange(5, dtype="u2")
for name, array in {
    "x": x,
    "near": near,
    "far": far,
    "flat": x.ravel(),
    "wide": x.astype("f8"),
}.items():
    np.save(name, array)

call("compare x.npy near.npy", 0)
call("compare x.npy near.npy --tolerance exact", 1)
call("compare x.npy far.npy --html page.html --junit out.xml", 1, "[2, 1] ")
assert "<svg" in Path("page.html").read_text() and "<failure" in Path("out.xml").read_text()
call("compare x.npy far.npy --tolerance absolute=0.002", 0)
call("compare x.npy near.npy far.npy", 1, "odd one out: far.npy")
call("compare x.npy flat.npy", 1, "it is f32 (12,), and the other is f32 (3, 4)")
call(
    "compare x.npy wide.npy --tolerance relative=1",
    1,
    "it is f64 (3, 4), and the other is f32 (3, 4)",
)
call("compare x.npy wide.npy --dtype f64", 0)
call("compare x.npy nowhere.npy", 2, "nowhere.npy")

# Tables take the other side's type, and their headings count.
np.savetxt("x.csv", x, delimiter=",", header="a,b,c,d", comments="")
np.savetxt("renamed.csv", x, delimiter=",", header="a,b,c,e", comments="")
Path("whole.txt").write_text("1\n2\n")
Path("pointed.txt").write_text("1.0\n2.0\n")
call("compare x.csv near.npy", 0)
call("compare whole.txt pointed.txt", 0)
call("compare x.csv renamed.csv", 1, "`c`, `e`, and those of x.csv are `a`")

np.savez("a.npz", x=x, counts=counts)
np.savez_compressed("b.npz", counts=counts, x=np.asfortranarray(near))
np.savez("other.npz", x=x, count=counts)
np.savez("off.npz", x=x, counts=counts + 1)
call("compare a.npz b.npz", 0, "2 passed")
call("compare a.npz other.npz", 1, "counts (u16 (5,)) is in a.npz, and not in other.npz")
call("compare a.npz off.npz --tolerance ulps=9", 1)
call("compare a.npz off.npz --tolerance absolute=1", 0)
call("compare b.npz:x x.npy", 0)

for folder, array in {"here": x, "there": near}.items():
    Path(folder, "step").mkdir(parents=True)
    np.save(f"{folder}/step/x", array)
    np.savez(f"{folder}/state", counts=counts)
    Path(folder, "notes.md").write_text(folder)
call("compare here there", 0, "state.npz:counts")
np.save("there/extra", x)
call("compare here there", 1, "extra (f32 (3, 4)) is in there, and not in here")
call("compare here there --only step", 0)
Path("there/step/x.npy").write_text("damaged")
call("compare here there --only step", 1, "does not start as a .npy file does")

# Other commands, and cases.
np.savez_compressed("one.npz", np.array([3, 1, 2], dtype="u4"))
call("sort one.npz -o sorted.npy --device cpu", 0)
assert np.load("sorted.npy").tolist() == [1, 2, 3]
call("sort a.npz -o sorted.npy --device cpu", 2, "`counts`, `x`; pick one as FILE.npz:NAME")
call("sort a.npz:y -o sorted.npy --device cpu", 2, "no array `y`")
Path("c.toml").write_text(
    "buffers.x.file = 'a.npz:counts'\nsteps = [{ read = 'x', expect.values = "
    + json.dumps(counts.tolist())
    + " }]"
)
call("check c.toml --device cpu --save c.report", 0)
call("compare c.report x.npy", 2, "c.report is a report, and x.npy is not")

# Damage, and a member that would expand to 2 GiB.
whole = Path("a.npz").read_bytes()
Path("cut.npz").write_bytes(whole[:-30])
Path("flipped.npz").write_bytes(whole.replace(x.tobytes(), far.tobytes()))
call("compare cut.npz a.npz", 2, "damaged or cut short")
call("compare flipped.npz a.npz", 2, "array `x`: it is damaged")
with zipfile.ZipFile("huge.npz", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.write("x.npy")
    archive.getinfo("x.npy").file_size = 2 << 30
call("compare huge.npz x.npy", 2, "expands to 2147483648 bytes, over the limit of 1073741824")
