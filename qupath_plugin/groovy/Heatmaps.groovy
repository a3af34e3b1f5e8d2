import groovy.transform.CompileStatic
import qupath.lib.images.ImageData
import qupath.lib.measurements.MeasurementList
import qupath.lib.objects.PathObject
import qupath.lib.objects.PathObjects
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.ROIs

/** Making, finding and replacing zsmil's tiles. The command line and the menu script both use this class. */
@CompileStatic
class ZsmilHeatmaps {
    /** The image property that holds the format version, and a key: the head's id and a digest of the tiles. */
    static final String PROPERTY = 'zsmil: heatmap'
    static final String FORMAT = '1:'

    /** Returns a tile for each x, y pair of corners, with its packed colour and its row of values. */
    static List<PathObject> tiles(int[] corners, int side, int[] colours, String[] names, float[] values, String opacity) {
        List<PathObject> tiles = new ArrayList<>(colours.length)
        for (int i = 0; i < colours.length; i++) {
            PathObject tile = PathObjects.createTileObject(
                    ROIs.createRectangleROI(corners[2 * i], corners[2 * i + 1], side, side, ImagePlane.defaultPlane))
            tile.setColor(colours[i])
            tile.metadata.put('fillOpacity', opacity)
            MeasurementList measurements = tile.measurementList
            for (int m = 0; m < names.length; m++)
                measurements.put(names[m], (double) values[i * names.length + m])
            measurements.close()
            tiles.add(tile)
        }
        return tiles
    }

    static List<PathObject> ours(ImageData image) {
        List<PathObject> found = new ArrayList<>()
        for (PathObject tile : image.hierarchy.tileObjects) {
            if (tile.measurementList.containsKey('zsmil: attention'))
                found.add(tile)
        }
        return found
    }

    /** Removes our tiles, or with a head's id only those that it made. Returns whether that changed the image. */
    static boolean remove(ImageData image, String head) {
        boolean meant = head.isEmpty() || String.valueOf(image.getProperty(PROPERTY)).startsWith(FORMAT + head)
        return meant && replace(image, new ArrayList<PathObject>(), '')
    }

    /** Puts these tiles in the place of our earlier ones, and returns whether that changed the image. */
    static boolean replace(ImageData image, List<PathObject> tiles, String key) {
        List<PathObject> old = ours(image)
        String mark = tiles.isEmpty() ? null : FORMAT + key
        if (old.size() == tiles.size() && image.getProperty(PROPERTY) == mark)
            return false
        for (PathObject tile : old) {
            // Resolving the hierarchy can put the user's own objects inside a tile.
            if (tile.hasChildObjects())
                tile.parent.addChildObjects(new ArrayList<PathObject>(tile.childObjects))
        }
        image.hierarchy.removeObjects(old, true)
        image.hierarchy.addObjects(tiles)
        if (mark == null)
            image.removeProperty(PROPERTY)
        else
            image.setProperty(PROPERTY, mark)
        return true
    }
}
