within FmuLoop;
package Plants "The plants that fmuloop offers, assembled from the components"
end Plants;
