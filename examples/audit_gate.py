"""Find the seam in a gate made of two touching parts, mend it, and choose κ."""

from polyverify import Region, audit, digits

BOX = {"x": (-1, 3), "y": (-1, 2)}


def main() -> None:
    left = Region.box({"x": (0, 1), "y": (0, 1)})
    touching = audit(left | Region.box({"x": (1, 2), "y": (0.25, 0.75)}), BOX)
    print("Parts that touch:", touching.verdict)
    for finding in touching.findings:
        if finding.fault:
            print(f"  {finding.kind} at {digits.point_text(finding.point)}. {finding.remedy}")

    mended = audit(left | Region.box({"x": (0.5, 2), "y": (0.25, 0.75)}), BOX, reach=0.01)
    print("Parts that overlap:", mended.verdict)
    print("  area:", digits.enclosure(mended.volume))
    print("  reach at κ = 200:", digits.enclosure(mended.reach))
    print("  least κ for a reach of 0.01:", digits.enclosure(mended.least_kappa))


if __name__ == "__main__":
    main()
